"""The generated page of the manual is current, its links lead somewhere, and the tutorial's commands work."""

import os
import re
import sys
import unittest

from harness import MPIEXEC, NAMESPACES, SOURCE, TUTTI, Case

DOCS = SOURCE / "docs"


def list_anchors(page):
    """Returns the anchors that GitHub gives to the headings of `page`, and those that the page sets itself."""
    text = page.read_text()
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    anchors = {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
    return anchors | set(re.findall(r'<a id="(.*?)"', text))


def list_stable_lines(output):
    """Returns the beginnings of the tutorial's lines of output that do not depend on a measured time."""
    beginnings = (r"mean temperature: .*|20 steps took|tutti: MPI took|call +size.*|costliest call sites.*|"
                  r"messages sent.*|Communication is|# Written by.*")
    return re.findall(rf"^(?:{beginnings})", output, re.MULTILINE)


class ManualPages(Case):
    def test_the_options_page_is_current(self):
        expected = self.run_command(sys.executable, SOURCE / "packaging/options_page.py", TUTTI).stdout
        self.assertEqual((DOCS / "options.md").read_text().splitlines(), expected.splitlines(),
                         f"run: packaging/options_page.py {TUTTI} >docs/options.md")

        variables = re.findall(r'\{"(TUTTI_\w+)"', (SOURCE / "src/util/settings.c").read_text())
        self.assertCountEqual(re.findall(r"\| `(TUTTI_\w+)` \|", expected), variables)

    def test_relative_links_have_a_target(self):
        for page in [*SOURCE.glob("*.md"), *DOCS.glob("*.md")]:
            for path, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)(?:#([^)]*))?\)", page.read_text()):
                with self.subTest(page=page.name, path=path, anchor=anchor):
                    target = page.parent / path if path else page
                    self.assertTrue(target.exists())
                    if anchor:
                        self.assertIn(anchor, list_anchors(target))

    @unittest.skipUnless(NAMESPACES, "needs user namespaces")
    def test_the_tutorial_prints_what_it_shows(self):
        links = {"bench": SOURCE / "bench", "examples": SOURCE / "examples", "bin/tutti": TUTTI, "bin/mpiexec": MPIEXEC,
                 "bin/mpicc": MPIEXEC.replace("mpiexec", "mpicc")}
        (self.directory / "bin").mkdir()
        for name, target in links.items():
            (self.directory / name).symlink_to(target)

        text = (DOCS / "tutorial.md").read_text()
        script, shown = ("".join(re.findall(rf"```{kind}\n(.*?)```", text, re.DOTALL)) for kind in ("sh", "text"))
        environment = {"PATH": f"{self.directory}/bin:{os.environ['PATH']}", "OMPI_MCA_rmaps_base_oversubscribe": "1",
                       "TUTTI_PROBE_SECONDS": "0.3"}
        output = self.run_command("bash", "-ec", "exec 2>&1\n" + script, env=environment, timeout=600).stdout

        self.assertEqual(set(list_stable_lines(output)), set(list_stable_lines(shown)), output)
        self.assertIn("./heat", (self.directory / "heat.html").read_text())


if __name__ == "__main__":
    unittest.main()
