"""tutti sort against a stable sort in Python."""

import os
import re
import unittest

import numpy as np
from harness import OPEN_MPI, TUTTI, Case


def generate_records(count):
    """Random, equal, nearly equal, extreme and descending keys, a fifth of each."""
    generator = np.random.default_rng(count)
    records = generator.integers(0, 256, (count, 100), dtype=np.uint8)
    records[1::5, :10] = 65
    records[2::5, :9] = 200
    records[3::5, :10] = generator.choice([0, 255], records[3::5, :10].shape)
    records[4::5, :8] = np.arange(len(records[4::5]), 0, -1).astype(">u8").view(np.uint8).reshape(-1, 8)
    return records


def get_reported_bytes(result, name):
    return int(re.search(rf"{name} +(\d+) bytes", result.stderr)[1])


class Sort(Case):
    def write_input(self, records):
        records.tofile(self.directory / "in")
        return b"".join(sorted((record.tobytes() for record in records), key=lambda record: record[:10]))

    def run_sort(self, rank_count, *arguments, **options):
        return self.run_mpiexec(rank_count, TUTTI, "sort", *arguments, **options)

    def assert_file_equals(self, name, expected):
        self.assertTrue((self.directory / name).read_bytes() == expected, f"{name} is wrong")

    def test_all_codes_give_the_stable_order(self):
        expected = self.write_input(generate_records(60001))
        for rank_count, replicas, code in [(1, 1, "auto"), (3, 1, "none"), (5, 2, "xor"), (4, 3, "auto")]:
            result = self.run_sort(rank_count, "in", "-o", f"out{rank_count}", "--replicas", replicas, "--code", code)
            self.assert_file_equals(f"out{rank_count}", expected)
            self.assertIn("code xor" if code == "xor" else "code none", result.stderr)
            load = (1 - replicas / rank_count) / (replicas if code == "xor" else 1)
            self.assertAlmostEqual(get_reported_bytes(result, "multicast") / len(expected), load, delta=0.02 * load)

    def test_few_records_and_sorting_in_place(self):
        for count in (0, 2, 19):
            expected = self.write_input(generate_records(count))
            self.run_sort(3, "in", "-o", "in", "-r", 2, "-c", "xor")
            self.assert_file_equals("in", expected)

    def test_equal_keys_are_spread_and_a_pipe_gets_them_in_order(self):
        expected = self.write_input(np.array([list(b"%099d\n" % (30000 - i)) for i in range(30000)], dtype=np.uint8))
        self.assertTrue(self.run_sort(3, "in", "-o", "-", "-r", 2).stdout.encode() == expected)
        result = self.run_sort(3, "in", "-o", "out", "-r", 2)
        self.assertLess(get_reported_bytes(result, "most received"), 1.05 * len(expected) / 3)

    def test_a_pipe_gets_records_that_end_in_no_line_feed(self):
        """Open MPI 5 would move them to standard error, in front of a report."""
        self.write_file("in", "b" * 100 + "a" * 100)
        self.assertEqual(self.run_sort(2, "in", "-o", "-").stdout, "a" * 100 + "b" * 100)

    def test_lines_come_in_the_order_of_the_c_locale(self):
        generator = np.random.default_rng(1)
        prefixes = [b"", b"\0", b"\t", b"\xff\xfe", b"https://example.org/", b"x" * 300]
        lines = [prefixes[i % 6] + bytes(generator.choice([0, 9, 13, 97, 98, 200], i % 17).tolist())
                 for i in range(40000)]
        lines += [b"a" * length for length in range(0, 9000, 7)] + [b"long" * 300_000] * 2 + [b"no line feed"]
        for rank_count, text in [(1, lines), (4, lines), (3, [b"b", b"", b"a\r", b"a", b""]), (2, [b""])]:
            (self.directory / "in").write_bytes(b"\n".join(text))
            self.run_command("sort", "in", "-o", "expected", env={"LC_ALL": "C"})
            self.run_sort(rank_count, "--lines", "in", "-o", "in", "-r", min(rank_count, 2))
            self.assert_file_equals("in", (self.directory / "expected").read_bytes())

    def test_records_of_other_sizes_and_keys(self):
        generator = np.random.default_rng(1)
        for size, arguments, key in [(3, [], slice(3)), (200, ["--key", "50:140"], slice(50, 190)),
                                     (16, ["--key", "7"], slice(7))]:
            records = [row.tobytes() for row in (generator.random((9001, size)) < 0.02).astype(np.uint8)]
            (self.directory / "in").write_bytes(b"".join(records))
            self.run_sort(3, "in", "-o", "out", "--record-bytes", size, *arguments)
            self.assert_file_equals("out", b"".join(sorted(records, key=lambda record: record[key])))

    def test_text_whose_lines_are_not_the_records_is_refused(self):
        full_line = "%099d\n" % 7
        for text in ("b,2\na,1\n" * 25, "é,2\r\n" * 50, "b\ra\r" * 25, "x" * 100 + full_line, full_line + "x" * 100,
                     full_line * 2000 + "ab\n" * 100):
            self.write_file("in", text)
            self.assertEqual(self.run_sort(2, "in", "-o", "in", fails=True).stderr.count("use --lines"), 1)
            self.assert_file_equals("in", text.encode())
        (self.directory / "in").write_bytes(("b\na\n" * 12 + "c").encode("utf-16"))
        self.assertIn("UTF-16", self.run_sort(1, "in", "-o", "in", fails=True).stderr)

    def test_bad_input_is_refused_once_and_the_old_output_stays(self):
        self.write_input(generate_records(20000))
        self.write_file("odd", "x" * 150)
        self.write_file("out", "old")
        for rank_count, arguments, message in [
            (2, "odd -o out", "not a multiple of the record size"),
            (2, "in -o out -r 3", "from 1 to 2, the number of ranks"),
            (2, "in -o /dev/full", "No space left"),
            (1, "absent -o out", "cannot read absent"),
            (1, ". -o out", "not a regular file"),
            (1, "in -o absent/out", "cannot write absent/out"),
            (1, "in -o out --code zip", "auto, xor or none"),
            (1, "in -o out --key 95:6", "does not fit in a record"),
            (1, "in -o out --lines --key 3", "takes neither"),
            (1, "in -o out -r 0", "--replicas takes"),
            *[(20, "in -o out -r 10", "limit of 100000")] * OPEN_MPI,  # MPICH starts so many ranks slowly
        ]:
            stderr = self.run_sort(rank_count, *arguments.split(), fails=True).stderr
            self.assertEqual(stderr.count(message), 1, arguments)
        self.assert_file_equals("out", b"old")
        self.assertEqual(sorted(set(os.listdir(self.directory)) - {"cache"}), ["in", "odd", "out"])

    def test_a_file_size_limit_leaves_no_output(self):
        with open(self.directory / "in", "wb") as sparse:
            sparse.truncate(200_000_000)
        result = self.run_mpiexec(2, "prlimit", "--fsize=100000000", TUTTI, "sort", "in", "-o", "out", fails=True)
        self.assertIn("cannot write out", result.stderr)
        self.assertEqual(list(self.directory.glob("out*")), [])


if __name__ == "__main__":
    unittest.main()
