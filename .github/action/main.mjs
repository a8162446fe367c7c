// Signs the later steps of the job in.

import { mkdtempSync } from "node:fs";
import { join } from "node:path";

import { readInputs } from "./inputs.mjs";
import { download } from "./release.mjs";
import { append, input, run, step, variable } from "./runner.mjs";

/** @returns {string} The program, which later steps find on PATH. */
function install() {
  const folder = mkdtempSync(join(variable("RUNNER_TEMP"), "azbroker-"));
  append("GITHUB_STATE", `folder=${folder}`);
  const program = download(folder);
  append("GITHUB_PATH", folder);
  return program;
}

/** @returns {void} */
function signIn() {
  const { flags, secret } = readInputs();
  const program = input("binary") || install();
  append("GITHUB_STATE", `program=${program}`);
  // A command line is open to every user, so the secret goes in a variable.
  const env = { ...process.env, INPUT_CREDS: undefined, ...(secret && { ARM_CLIENT_SECRET: secret }) };
  // An earlier sign-in has left its ids in these, and only the inputs say who this one is.
  const blanks = process.env.AZBROKER_JOB ? { ARM_CLIENT_ID: "", ARM_SUBSCRIPTION_ID: "" } : {};
  run(program, ["job", "start", "--format=github", ...flags], { ...env, ...blanks });
  append("GITHUB_ENV", `SIGNED_IN_WITH_AZBROKER=${program}`);
}

step(signIn);
// A job that goes on after a failed sign-in must not do so as whoever it was before.
if (process.exitCode && process.env.AZBROKER_JOB) {
  step(() => run(process.env.SIGNED_IN_WITH_AZBROKER || "azbroker", ["job", "stop"]));
}
