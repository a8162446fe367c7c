// The runner's side of a step: its inputs, its files and its commands.

import { spawnSync } from "node:child_process";
import { appendFileSync, writeSync } from "node:fs";

const PATIENCE_MS = 5 * 60 * 1000;

/**
 * @param {string} name
 * @returns {string} The input, which is empty if it was left out.
 */
export function input(name) {
  return (process.env[`INPUT_${name.toUpperCase()}`] ?? "").trim();
}

/**
 * @param {string} name A variable that the runner sets in every step.
 * @returns {string}
 */
export function variable(name) {
  const value = process.env[name];
  if (!value) throw new Error(`${name} is not set: run this as a step of GitHub Actions`);
  return value;
}

/**
 * @param {"GITHUB_ENV" | "GITHUB_PATH" | "GITHUB_STATE"} file
 * @param {string} line
 * @returns {void}
 */
export function append(file, line) {
  if (/[\r\n]/.test(line)) throw new Error(`a path for ${file} holds a line end: use another`);
  appendFileSync(variable(file), `${line}\n`);
}

/**
 * @param {"add-mask" | "warning" | "error"} name
 * @param {string} text
 * @returns {void}
 */
export function command(name, text) {
  writeSync(1, `::${name}::${text.replace(/[%\r\n]/g, encodeURIComponent)}\n`);
}

/**
 * Runs a program with no shell. Its output goes to the step's log.
 * @param {string} program
 * @param {string[]} args
 * @param {NodeJS.ProcessEnv} [env]
 * @returns {void}
 */
export function run(program, args, env = process.env) {
  const { error, status } = spawnSync(program, args, { env, timeout: PATIENCE_MS, stdio: ["ignore", "inherit", "inherit"] });
  if (error) throw new Error(`cannot run ${program}: ${error.message}`);
  if (status !== 0) throw new Error(`${program} failed, and the lines above say why`);
}

/**
 * Fails the step, with an annotation, if `work` throws.
 * @param {() => void} work
 * @returns {void}
 */
export function step(work) {
  try {
    work();
  } catch (error) {
    command("error", error instanceof Error ? error.message : String(error));
    process.exitCode = 1;
  }
}
