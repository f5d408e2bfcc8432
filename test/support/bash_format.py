"""The test format for lit: the RUN lines of a file are one bash script, in an empty folder."""

import re
import shutil
import subprocess
from pathlib import Path

import lit.formats
import lit.Test
from lit import TestRunner


class BashFormat(lit.formats.FileBasedTest):
    def execute(self, test, lit_config):
        lines = TestRunner.parseIntegratedTestScript(test)
        if isinstance(lines, lit.Test.Result):
            return lines
        parent, base = TestRunner.getTempPaths(test)
        lines = TestRunner.applySubstitutions(lines, TestRunner.getDefaultSubstitutions(test, parent, base),
                                              {name: True for name in test.config.available_features})
        folder, script, log = (Path(base + suffix) for suffix in (".tmp", ".script", ".log"))
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        steps = [re.sub(r"^%dbg\((.*?)\)", r": '\1';", line) for line in lines]
        joined = " &&\n".join(f"{{ {each}\n}}" for each in steps)
        script.write_text(f"set -x -o pipefail; ulimit -S -c 0\n{joined}")
        with log.open("wb") as output:
            status = subprocess.run(["bash", script], cwd=folder, env=test.config.environment, check=False,
                                    stdin=subprocess.DEVNULL, stdout=output, stderr=output).returncode
        return lit.Test.Result(lit.Test.FAIL if status else lit.Test.PASS, log.read_text(errors="replace"))
