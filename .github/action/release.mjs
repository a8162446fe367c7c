// Downloads the release of azbroker that belongs to this copy of the Action.

import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";

import { run, variable } from "./runner.mjs";

const OTHER_WAY = "install azbroker, and name it in the input `binary`";

/** @type {Record<string, string | undefined>} */
const MACHINES = { x64: "x86_64", arm64: "aarch64" };

/** @type {Record<string, string | undefined>} */
const SYSTEMS = { linux: "unknown-linux-gnu.tar.gz", darwin: "apple-darwin.tar.gz", win32: "pc-windows-msvc.zip" };

/**
 * @param {string} folder
 * @returns {string} The program, in that folder.
 */
export function download(folder) {
  const [machine, system] = [MACHINES[process.arch], SYSTEMS[process.platform]];
  const repository = process.env.GITHUB_ACTION_REPOSITORY;
  if (!machine || !system || !repository) {
    throw new Error(`there is no release for this runner, or for a local copy of the Action: ${OTHER_WAY}`);
  }
  const manifest = readFileSync(new URL("../../Cargo.toml", import.meta.url), "utf8");
  const version = /^version = "(.+)"/m.exec(manifest)?.[1];
  const release = `${variable("GITHUB_SERVER_URL")}/${repository}/releases/download/v${version}`;

  const name = `azbroker-${machine}-${system}`;
  const [archive, sums] = [fetchInto(folder, release, name), fetchInto(folder, release, "SHA256SUMS")];
  const sum = createHash("sha256").update(readFileSync(archive)).digest("hex");
  if (!readFileSync(sums, "utf8").split("\n").includes(`${sum}  ${name}`)) {
    throw new Error(`${name} does not match the release's SHA256SUMS: run the job again, or ${OTHER_WAY}`);
  }

  // Git's tar may come first on a Windows PATH, and cannot read a zip.
  const isWindows = process.platform === "win32";
  const tar = isWindows ? join(variable("SystemRoot"), "System32", "tar.exe") : "tar";
  const program = isWindows ? "azbroker.exe" : "azbroker";
  run(tar, ["-xf", archive, "-C", folder, program]);
  return join(folder, program);
}

/**
 * curl follows the runner's proxy settings, which Node's own fetch does not.
 * @param {string} folder
 * @param {string} release
 * @param {string} name
 * @returns {string} The file.
 */
function fetchInto(folder, release, name) {
  const [file, url] = [join(folder, name), `${release}/${name}`];
  try {
    run("curl", ["-fsSL", "--retry", "3", "--max-time", "120", "--output", file, "--url", url]);
  } catch (cause) {
    throw new Error(`cannot download ${url} with curl: ${OTHER_WAY}`, { cause });
  }
  return file;
}
