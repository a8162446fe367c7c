// Ends the job's sign-ins, and deletes the download.

import { rmSync } from "node:fs";

import { run, step } from "./runner.mjs";

step(() => {
  const { STATE_program: program, STATE_folder: folder, AZBROKER_JOB: job } = process.env;
  if (program && job) run(program, ["job", "stop"]);
  // Windows holds on to a program's file for a moment after it has ended.
  if (folder) rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
});
