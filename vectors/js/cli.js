#!/usr/bin/env node
import { run } from "./src/command.js";

process.stdout.on("error", (error) => process.exit(error.code === "EPIPE" ? 141 : 2));

// Node would exit with 1, which says that the input is at fault.
const {
  exit,
  stdout = "",
  stderr = "",
} = await run(process.argv.slice(2)).catch((error) => ({
  exit: 2,
  stderr: `${error.stack}\n`,
}));
process.stdout.write(stdout);
process.stderr.write(stderr);
process.exitCode = exit;
