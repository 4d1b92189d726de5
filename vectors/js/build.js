// Builds the page into one file: `node build.js [OUTPUT]`. The same sources give the same bytes.

import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { buildSync } from "esbuild";

const here = dirname(fileURLToPath(import.meta.url));
const read = (path) => readFileSync(join(here, path), "utf8").replaceAll("\r\n", "\n");
const pin = (text) => `'sha256-${createHash("sha256").update(text).digest("base64")}'`;
const escape = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");

// Not minified, so that an auditor can read what the page runs.
const script = buildSync({
  absWorkingDir: here,
  entryPoints: ["page/main.js"],
  bundle: true,
  format: "iife",
  legalComments: "none",
  write: false,
  // zstddec loads its WebAssembly by `fetch` if there is one, which the page's policy forbids.
  define: { fetch: "undefined" },
  inject: ["page/buffer.js"],
}).outputFiles[0].text;
if (/<\/script|<!--/i.test(script)) throw new Error("the script cannot stand inside an HTML page");

const style = read("page/style.css");
const libraries = Object.entries(JSON.parse(read("package.json")).dependencies).map(
  ([name, version]) => `${name} ${version}\n\n${read(`node_modules/${name}/LICENSE`)}`,
);
const policy = `default-src 'none'; script-src ${pin(script)} 'wasm-unsafe-eval'; style-src ${pin(style)}; base-uri 'none'; form-action 'none'`;
const parts = {
  policy,
  style: `<style>${style}</style>`,
  script: `<script>${script}</script>`,
  licences: escape([`bundlefmt\n\n${read("../../LICENSE")}`, ...libraries].join("\n\n")),
};

const output = process.argv[2] ?? join(here, "dist", "verify.html");
mkdirSync(dirname(output), { recursive: true });
writeFileSync(
  output,
  read("page/index.html").replace(/\{\{(\w+)\}\}/g, (_, name) => parts[name]),
);
console.log(output);
