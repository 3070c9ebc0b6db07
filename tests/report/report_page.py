"""`tutti report`, and its page as headless Chromium draws it, for a made-up job of 10,000 ranks."""

import json
import os
import shutil
import unittest
from collections import Counter
from html.parser import HTMLParser

from harness import PROGRAMS, Case

MARKUP = "</script><img src=x onerror=document.body.remove()><!--"
CHROMIUM = shutil.which("chromium")
CHROMIUM_OPTIONS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
                    "--disable-background-networking", "--disable-component-update", "--no-proxy-server",
                    "--host-resolver-rules=MAP * ~NOTFOUND", *["--no-sandbox"] * (os.geteuid() == 0)]
RELEASED_REPORT = {"ranks": 2, "job_seconds": 1, "collective_seconds": 0.5, "late": [], "collectives": [
    {"collective": "bcast", "min_bytes": 0, "max_bytes": 64, "served_by": "chain", "calls": 6, "bytes": 96,
     "seconds": 0.5, "floor_seconds": 0}]}


class Page(HTMLParser):
    """The elements of a drawn page, its links, and the text of each section."""

    def __init__(self, html):
        super().__init__()
        self.tag_counts, self.links, self.sections, self.section = Counter(), [], {}, None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tag_counts[tag] += 1
        self.tag_counts["error"] += attributes.get("class") == "error"
        self.links += [attributes[name] for name in ("href", "src") if name in attributes]
        if tag == "section":
            self.section = attributes["id"]
            self.sections[self.section] = ""

    def handle_endtag(self, tag):
        if tag == "section":
            self.section = None

    def handle_data(self, data):
        if self.section:
            self.sections[self.section] += f"{data}|"


class Command(Case):
    def test_the_page_from_json_equals_that_of_the_job(self):
        self.run_command(PROGRAMS / "report_synthetic_job", "run.json", "direct.html")
        self.assertEqual(self.run_tutti("report", "run.json").stdout, "Wrote run.html\n")

        page = (self.directory / "run.html").read_text()
        self.assertTrue(page == (self.directory / "direct.html").read_text())
        self.assertTrue(page == self.run_tutti("report", "run.json", "-o", "-").stdout)
        self.assertNotIn(MARKUP, page)
        self.assertEqual(json.loads((self.directory / "run.json").read_text())["command"], f"./app '{MARKUP}' \xff")

    def test_bad_input(self):
        self.write_file("cut.json", '{"ranks": 2,')
        self.write_file("other.json", '{"cases": []}')
        self.write_file("good.json", json.dumps(RELEASED_REPORT))
        self.write_file("cut.partial", "tutti checkpoint\n")
        for arguments, message in [([], "which report"), (["absent.json"], "absent.json"),
                                   (["cut.json"], "cut.json:1: not JSON"), (["other.json"], "is not a report"),
                                   (["cut.partial"], "is damaged"), (["good.json", "cut.json"], "give one file"),
                                   (["good.json", "-o", "./good.json"], "would replace the input"),
                                   (["good.json", "-o", "absent/a.html"], "cannot write absent/a.html")]:
            self.assertIn(message, self.run_tutti("report", *arguments, fails=True).stderr)
        self.assertEqual(list(self.directory.glob("*.html")), [])


@unittest.skipUnless(CHROMIUM, "needs chromium")
class Browser(Case):
    def draw_page(self, path):
        page = Page(self.run_command(CHROMIUM, *CHROMIUM_OPTIONS, f"--user-data-dir={self.directory / 'profile'}",
                                     "--dump-dom", (self.directory / path).as_uri(),
                                     env={"HOME": str(self.directory)}).stdout)
        self.assertEqual(page.tag_counts["error"], 0)
        return page

    def test_ten_thousand_ranks_with_markup_in_all_names(self):
        self.run_command(PROGRAMS / "report_synthetic_job", "run.html")
        page = self.draw_page("run.html")

        self.assertEqual(" ".join(page.sections), "advice ranks traffic network sites regions calls collectives trials")
        for section, expected_text in [("advice", "balance the work"), ("advice", f"Rank 7777 on n388{MARKUP} kept"),
                                       ("ranks", f"7777|n388{MARKUP}|100 s|"), ("traffic", "0 → 1|"),
                                       ("network", f"|host n0{MARKUP}|s0|"), ("regions", MARKUP),
                                       ("sites", f"solve<double>{MARKUP}|<i>grid.c:12|"), ("sites", "app+0x5678"),
                                       ("collectives", "|2.32|ring (90%)|"), ("trials", "saved about 10 s")]:
            self.assertIn(expected_text, page.sections[section])

        self.assertEqual((page.tag_counts["img"], page.tag_counts["i"], page.tag_counts["script"]), (0, 0, 2))
        self.assertEqual([link[:15] for link in page.links], ["data:image/png;"] * 2)
        self.assertLess(page.tag_counts["tr"], 60)
        self.assertLess(page.tag_counts.total(), 2500)

    def test_a_report_of_an_earlier_release(self):
        self.write_file("old.json", json.dumps(RELEASED_REPORT))
        self.run_tutti("report", "old.json")
        self.assertIn("bcast|≤ 64 B|6|96 B|500 ms|", self.draw_page("old.html").sections["collectives"])


if __name__ == "__main__":
    unittest.main()
