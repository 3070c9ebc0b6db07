"""tutti explain --json and --svg."""

import json
import unittest
from xml.etree import ElementTree

from harness import SOURCE, Case

CLUSTERS = SOURCE / "bench/lab/clusters"


class Explain(Case):
    def run_explain(self, *arguments, cluster=CLUSTERS / "sites.conf"):
        return json.loads(self.run_tutti("explain", *arguments, "--cluster", cluster, "--json").stdout)

    def test_a_broadcast_crosses_the_slow_link_once_and_in_order(self):
        result = self.run_explain("bcast", "1MiB", "--root=7")
        links = {link["name"]: (link["bytes_out"], link["bytes_in"]) for link in result["plan"]["links"]}
        self.assertEqual((links["west"], result["floor"]["link"]), ((2**20, 0), "west"))
        sends = {send["to"]: send for send in result["plan"]["sends"]}
        self.assertEqual(set(sends), set(range(12)) - {7})
        for send in sends.values():
            if send["from"] != 7:
                self.assertGreater(send["start"], sends[send["from"]]["start"])
                self.assertGreater(send["end"], sends[send["from"]]["end"])
        self.assertAlmostEqual(max(send["end"] for send in sends.values()) / result["choice"]["seconds"], 1, delta=0.1)

    def test_every_collective_is_drawn_and_respects_the_lower_bound(self):
        for collective in ("bcast reduce allreduce barrier allgather allgatherv reduce_scatter reduce_scatter_block "
                           "alltoall alltoallv gather gatherv scatter scatterv scan exscan").split():
            for size in "8", "256KiB":
                with self.subTest(collective=collective, size=size):
                    result = self.run_explain(collective, size, "--place=cyclic:2", "--svg=plan.svg")
                    end_time = max(send["end"] for send in result["plan"]["sends"])
                    self.assertGreaterEqual(end_time, 0.999 * result["floor"]["seconds"])
                    self.assertIn("n11 (2 ranks)", ElementTree.parse(self.directory / "plan.svg").getroot().itertext())

    def test_without_a_plan_there_is_json_but_no_picture(self):
        for placement, message in ("0,0", "no plan between hosts"), ("block:400", "room for 4096 ranks"):
            self.assertIsNone(self.run_explain("bcast", "1MiB", "--place", placement)["plan"])
            process = self.run_tutti("explain", "bcast", "1MiB", "--cluster", CLUSTERS / "sites.conf",
                                     "--place", placement, "--svg=plan.svg", fails=True)
            self.assertIn(message, process.stderr)
            self.assertEqual(list(self.directory.iterdir()), [])


if __name__ == "__main__":
    unittest.main()
