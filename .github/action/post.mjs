// Ends the job's sign-ins, and deletes the download.

import { rmSync } from "node:fs";

import { run, step } from "./runner.mjs";

const { STATE_program: program, STATE_folder: folder, AZBROKER_JOB: job } = process.env;
if (program && job) step(() => run(program, ["job", "stop"]));
// Windows holds on to a program's file for a moment after it has ended.
if (folder) step(() => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));
