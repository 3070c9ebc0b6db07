"""tutti schedule: its output, its limits and its bad input."""

import json
import unittest

from harness import Case


class Schedule(Case):
    def run_schedule(self, costs, *arguments, **options):
        process = self.run_tutti("schedule", "--json", "--costs", costs, *arguments, **options)
        return json.loads(process.stdout), process.stderr

    def test_a_counterexample(self):
        result, _ = self.run_schedule("1,2,3,3,3,3,3")
        self.assertEqual((result["fnf"], result["optimal"], result["certificate"]), (5, 4, "none"))
        self.assertEqual(sorted(send["to"] for send in result["best_tree"]), [1, 2, 3, 4, 5, 6])
        self.assertRegex(self.run_tutti("schedule", "--costs", "1,2,3,3,3,3,3").stdout,
                         r"(?s)First: 5\n  host 0 \(cost 1\) reaches 1 at 1,.*Optimum: 4\n.*Nodes searched: \d")

    def test_certificates(self):
        for costs, time, kind in [("7", 0, "two-classes"), ("2,2,3,3", 4, "two-classes"), ("4,1,2,4", 6, "multiples"),
                                  ("0.2, 0.3, 0.7, 0.7", 0.5, "bound")]:
            result, _ = self.run_schedule(costs)
            self.assertEqual((result["optimal"], result["certificate"], result["nodes"]), (time, kind, 0))

    def test_a_search_past_its_limit_gives_the_best_found(self):
        for costs, arguments, limit in [("1,2,3,3,3,3,3", ["--limit=1"], "1 nodes"),
                                        (",".join(map(str, range(2000, 4000))), [], "1024 hosts")]:
            result, message = self.run_schedule(costs, *arguments, fails=True)
            self.assertIsNone(result["optimal"])
            self.assertLess(result["bound"], result["best"])
            self.assertRegex(message, f"limit of {limit}.*best schedule found takes .*% above the lower bound")

    def test_costs_must_be_positive_numbers(self):
        for cost in "0", "-1", "nan", "inf", "1e999", "x", "", "2x":
            self.assertIn(f"cost 2 is '{cost}'", self.run_tutti("schedule", f"--costs=1,{cost},3", fails=True).stderr)


if __name__ == "__main__":
    unittest.main()
