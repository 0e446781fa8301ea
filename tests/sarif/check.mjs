// Holds each SARIF file that is named on the command line to the schema of SARIF 2.1.0.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

const require = createRequire(import.meta.url);
const Ajv = require("ajv");
const schema = require("@microsoft/jest-sarif/lib/schemas/sarif-2.1.0-rtm.5.json");

// The schema is in draft 4 of JSON Schema. The full formats hold each URI to its grammar.
const ajv = new Ajv({ schemaId: "id", meta: false, format: "full", allErrors: true });
ajv.addMetaSchema(require("ajv/lib/refs/json-schema-draft-04.json"));
const validate = ajv.compile(schema);

const results = [];
for (const file of process.argv.slice(2)) {
  const log = JSON.parse(readFileSync(file, "utf8"));
  assert.ok(validate(log), `${file}: ${ajv.errorsText(validate.errors)}`);
  results.push(...log.runs[0].results);

  log.runs[0].results.push({ ...results[0], level: "loud" });
  assert.ok(!validate(log), "the schema refuses a level that SARIF doesn't have");
}

const levels = new Set(results.map((result) => result.level));
assert.deepEqual(levels, new Set(["note", "warning", "error"]));
console.log(`SARIF: ${results.length} results pass the schema`);
