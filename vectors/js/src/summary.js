// A result in plain words, for the terminal and the page.

import { FAILED, PASSED } from "./findings.js";

const CONTENT = /^(header|footer|manifest|path|withheld|layout|frame|content|member)\./;

function failure(code, what) {
  if (code === "header.magic") return "This file is not a bundle.";
  if (code.startsWith("member.")) return "The proof does not show that this file is in the bundle.";
  if (CONTENT.test(code)) return "This bundle is damaged, or was changed after it was sealed.";
  if (code === "id.mismatch") return `This ${what} does not belong to the ID that you expect.`;
  if (/^(signer|statement)\./.test(code))
    return `The signatures on this ${what} do not satisfy your trust file.`;
  return `This ${what} is not shown to be a good release in a log that you trust.`;
}

/** Returns the verdict as a `tone`, a `title` and a `sentence`, and the `gaps` that it leaves. */
export function summarize({ status, findings }, { id, trust, fileProof }) {
  const has = (code) => findings.some((f) => f.code === code && f.status === PASSED);
  const what = fileProof ? "file" : "bundle";
  const judged = findings.some(({ code }) => code.startsWith("signer."));
  const logged = findings.some(({ code }) => /^(log|proof|checkpoint)\./.test(code));
  const gaps = [
    !trust && "Who signed it: no trust file was given, so no signature or log proof was read.",
    trust && !judged && "Who signed it: the checks stopped before the signatures.",
    trust && judged && !logged && "Whether it stands in a log: the trust file names none.",
    fileProof && "The other files of the bundle.",
    "Whether the scores follow from the samples: this verifier does not replay.",
  ].filter(Boolean);
  const summary = (tone, title, sentence) => ({ tone, title, sentence, gaps });

  if (status === FAILED)
    return summary("bad", "Failed", failure(findings.find((f) => f.status === FAILED).code, what));
  if (status !== PASSED)
    return summary("open", "Not fully checked", "Nothing failed, but a check could not be made.");
  const withheld = findings.some(({ code }) => code === "content.withheld");
  const state = withheld ? "undamaged apart from what is withheld" : "whole";
  const holds = fileProof ? "matches its proof" : `is ${state}`;
  if (id === undefined && !trust) {
    const advice = "Only an expected ID or a trust file shows that it is the one you mean.";
    return summary("open", "Intact, but of unknown origin", `This ${what} ${holds}. ${advice}`);
  }
  const facts = [
    holds,
    has("id.match") && "belongs to the ID that you expect",
    has("signer.trusted") && "is signed by a key that you trust",
    has("log.included") && "stands in a log that you trust",
  ].filter(Boolean);
  return summary("good", "Verified", `This ${what} ${new Intl.ListFormat("en").format(facts)}.`);
}
