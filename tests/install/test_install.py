"""Each way to install, against a release on loopback. tests/install/run builds that, and starts this beside it."""

import ensurepip
import functools
import hashlib
import http.server
import os
import re
import shutil
import subprocess
import tempfile
import threading
import tomllib
import unittest
from pathlib import Path

import yaml

TOOLS, CHECKOUT, DIST = Path(os.environ["TOOLS"]), Path(os.environ["CHECKOUT"]), Path("dist").resolve()
PACKAGE = tomllib.loads((CHECKOUT / "Cargo.toml").read_text())["package"]
RELEASE = f"{PACKAGE['repository']}/releases/download/v{PACKAGE['version']}"
ARCHIVE = f"azbroker-{os.uname().machine}-unknown-linux-gnu.tar.gz"
ZIP = "azbroker-x86_64-pc-windows-msvc.zip"
PWSH = TOOLS / "host/powershell/powershell/pwsh"
UV, UVX, PIPX, RUBY = (TOOLS / "install/bin" / name for name in ("uv", "uvx", "pipx", "ruby"))
FIRST_JOB, ITS_RESULT = re.search(
    r"```console\n\$ azbroker (.*)\n(?:.*\n)*?(.*)\n```", (CHECKOUT / "README.md").read_text()
).groups()


class Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


class Install(unittest.TestCase):
    def setUp(self):
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.bin = self.home / ".local/bin"
        self.served = shutil.copytree(DIST, self.home / "served")
        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Quiet, directory=self.served))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        self.url = f"http://127.0.0.1:{server.server_port}"

    def shell(self, script, code=0, path=""):
        variables = {
            "HOME": self.home,
            "PATH": f"{path}{self.bin}:/usr/bin:/bin",
            "UV_PYTHON": TOOLS / "install/bin/python",
            "UV_OFFLINE": "1",
            "POWERSHELL_TELEMETRY_OPTOUT": "1",
            "POWERSHELL_UPDATECHECK": "Off",
            "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1",
            "AZBROKER_IMDS_URL": "http://127.0.0.1:9",
            "AZBROKER_AUTHORITY": "https://127.0.0.1:9",
            "AZBROKER_ARM_URL": "https://127.0.0.1:9",
        }
        run = subprocess.run(
            ["sh", "-c", script], cwd=self.home, env=variables, capture_output=True, text=True, timeout=300, check=False
        )
        self.assertEqual(run.returncode, code, run.stdout + run.stderr)
        return run

    def assert_does_first_job(self, program="azbroker"):
        self.assertEqual(self.shell(f"{program} {FIRST_JOB}").stdout, ITS_RESULT + "\n")

    def installed(self):
        return {file.name: file.read_bytes() for file in self.bin.glob("*")}

    def test_cargo(self):
        for way in ("from-git", "from-package"):
            self.assert_does_first_job(Path(way, "bin/azbroker").resolve())

    def test_uvx_runs_it_but_records_no_path_in_its_cache(self):
        uvx = f"{UVX} --no-index --find-links {DIST} azbroker"
        self.assert_does_first_job(uvx)
        for command in ("setup git", "setup docker mock.azurecr.io", "service install"):
            self.assertIn("uv tool install", self.shell(f"{uvx} {command}", code=1).stderr)
        self.assertEqual([path for path in (".gitconfig", ".docker", ".config") if (self.home / path).exists()], [])

    def test_uv_tool_install_gives_a_path_that_lasts(self):
        self.shell(f"{UV} tool install --no-index --find-links {DIST} azbroker")
        self.assert_does_first_job()
        self.shell("azbroker setup git")
        self.assertIn(f"'{self.bin}/azbroker'", (self.home / ".gitconfig").read_text())

    def test_pipx(self):
        (wheel,) = DIST.glob("*linux*.whl")
        # pipx first installs a pip of its own, and Python brings a wheel of that.
        pip = Path(ensurepip.__file__).with_name("_bundled")
        self.shell(f"PIP_NO_INDEX=1 PIP_FIND_LINKS={pip} {PIPX} install {wheel}")
        self.assert_does_first_job()

    def test_install_sh(self):
        install = f"curl -fsS {self.url}/install.sh | sh -s -- --from {self.url}"
        self.shell(install)
        self.assert_does_first_job()
        self.assertEqual(list(self.installed()), ["azbroker"])
        said = self.shell(f"{install} --to 'a $b'").stderr
        self.assertIn("first on PATH", said)
        self.assert_does_first_job("'a $b/azbroker'")

    def test_install_ps1(self):
        for _ in range(2):
            self.shell(f"{PWSH} -NoProfile -File served/install.ps1 -From {self.url}")
        self.assertEqual(list(self.installed()), ["azbroker.exe"])
        (self.bin / "azbroker.exe").chmod(0o755)
        self.assert_does_first_job("azbroker.exe")

    def test_a_cut_altered_or_missing_download_installs_nothing(self):
        self.bin.mkdir(parents=True)
        for name in ("azbroker", "azbroker.exe"):
            (self.bin / name).write_text("the earlier version")
        before = self.installed()
        for archive, install in (
            (ARCHIVE, f"sh served/install.sh --from {self.url}"),
            (ZIP, f"{PWSH} -NoProfile -File served/install.ps1 -From {self.url}"),
        ):
            whole = (DIST / archive).read_bytes()
            for damaged in (whole[: len(whole) // 2], whole + b"\0", b""):
                (self.served / archive).write_bytes(damaged)
                self.assertRegex(self.shell(install, code=1).stderr, "released|nothing was")
            (self.served / archive).unlink()
            self.assertIn("404", self.shell(install, code=1).stderr)
            self.assertEqual(self.installed(), before)

    def test_a_cut_script_installs_nothing(self):
        lines = (DIST / "install.sh").read_text().splitlines(keepends=True)
        for count in range(len(lines)):
            (self.home / "cut.sh").write_text("".join(lines[:count]))
            self.shell(f"sh cut.sh --from {self.url}; true")
            self.assertFalse(self.bin.exists())

    def test_every_sum_and_address_is_that_of_a_file(self):
        self.shell("cd served && sha256sum --check --strict SHA256SUMS")
        sums = {name: hashlib.sha256((DIST / name).read_bytes()).hexdigest() for name in (ARCHIVE, ZIP)}

        self.shell(f"{RUBY} -c served/azbroker.rb")
        formula = dict(re.findall(r'url "(.+)"\s+sha256 "(.+)"', (DIST / "azbroker.rb").read_text()))
        self.assertEqual((len(formula), formula[f"{RELEASE}/{ARCHIVE}"]), (4, sums[ARCHIVE]))

        manifests = {it["ManifestType"]: it for it in map(yaml.safe_load, map(Path.read_text, DIST.glob("*.yaml")))}
        self.assertEqual(set(manifests), {"version", "defaultLocale", "installer"})
        installer = manifests["installer"]["Installers"][0]
        self.assertEqual((installer["InstallerUrl"], installer["InstallerSha256"]), (f"{RELEASE}/{ZIP}", sums[ZIP]))

        overrides = PACKAGE["metadata"]["binstall"]["overrides"]
        for system, machine, name in (("linux", os.uname().machine, ARCHIVE), ("windows", "x86_64", ZIP)):
            url = overrides[f'cfg(target_os = "{system}")']["pkg-url"]
            values = {"repo": PACKAGE["repository"], "target-arch": machine, **PACKAGE}
            self.assertEqual(re.sub(r"{ (\S+) }", lambda field, known=values: known[field[1]], url), f"{RELEASE}/{name}")
