// Findings and verdicts: spec/README.md.

export const PASSED = "passed";
export const FAILED = "failed";
export const UNCHECKED = "not checked";

const finding = (status, required) => (code, subject, message) => ({
  code,
  status,
  subject,
  message,
  required,
});

export const passed = finding(PASSED, true);
export const failed = finding(FAILED, true);
export const unchecked = finding(UNCHECKED, true);
/** Something that was not checked, and that the caller did not ask to have checked. */
export const unasked = finding(UNCHECKED, false);

/** The caller's arguments or policy are wrong. That is never a finding. */
export class UsageError extends Error {}

/** Ends a check with a finding. */
export class Stop extends Error {
  constructor(finding) {
    super(finding.code);
    this.finding = finding;
  }
}

export function fail(code, subject, message) {
  throw new Stop(failed(code, subject, message));
}

/** Returns the finding that stopped a check. Any other error is no fault of the input. */
export function findingOf(error) {
  if (error instanceof Stop) return error.finding;
  throw error;
}

/** Returns the findings that a generator yields, and the one that stops it. */
export function collect(check) {
  const findings = [];
  try {
    for (const finding of check) findings.push(finding);
  } catch (error) {
    findings.push(findingOf(error));
  }
  return findings;
}

export function verdict(findings) {
  if (findings.some(({ status }) => status === FAILED)) return FAILED;
  const required = findings.filter((finding) => finding.required);
  return required.length && required.every(({ status }) => status === PASSED) ? PASSED : UNCHECKED;
}
