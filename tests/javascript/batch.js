// Runs the command line once for each list of arguments on standard input, in one process.

import { readFileSync } from "node:fs";
import { run } from "../../vectors/js/src/command.js";

const results = [];
for (const args of JSON.parse(readFileSync(0, "utf8"))) {
  const { exit, stdout } = await run([...args, "--json"]);
  results.push({ exit, ...JSON.parse(stdout) });
}
process.stdout.write(JSON.stringify(results));
