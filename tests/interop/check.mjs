// Drives the server with the official TypeScript client. Arguments: the server's command line.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import process from "node:process";

import { Client } from "@modelcontextprotocol/client";
import { SkillsClient } from "@modelcontextprotocol/client/ext/skills";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const calls = JSON.parse(readFileSync(`${import.meta.dirname}/calls.json`, "utf8"));

async function checkTools(client) {
  const names = (await client.listTools()).tools.map((tool) => tool.name);
  assert.deepEqual(names, [...calls.map((call) => call.tool), "spawn_agent", "get_spawn", "cancel_spawn"]);
  for (const call of calls) {
    const result = await client.callTool({ name: call.tool, arguments: call.arguments });
    assert.equal(result.isError, false);
    assert.ok(result.content[0].text.includes(call.expected), call.tool);
    assert.ok(JSON.stringify(result.structuredContent).includes(call.expected), call.tool);
  }
  assert.ok((await client.callTool({ name: "get_skill", arguments: { slug: "none" } })).isError);
}

async function checkSpawn(client) {
  const progress = [];
  const spawn = { name: "spawn_agent", arguments: { description: "Shout", prompt: "hello" } };
  const spawned = (await client.callTool(spawn, { onprogress: (step) => progress.push(step) })).structuredContent;
  assert.equal(spawned.output, "HELLO");
  assert.ok(spawned.cost_usd > 0);
  assert.ok(progress.length > 0);
  const fetched = await client.callTool({ name: "get_spawn", arguments: { spawn_id: spawned.spawn_id } });
  assert.deepEqual(fetched.structuredContent, spawned);
}

/** Verifies every file of every skill, and returns how many there are. */
async function checkSkills(client) {
  const skills = new SkillsClient(client);
  const listed = (await skills.list()).skills;
  const { total } = (await client.callTool({ name: "list_skills", arguments: { limit: 1 } })).structuredContent;
  assert.equal(listed.length, total);
  for (const skill of listed) {
    assert.deepEqual((await skills.get(skill.uri)).skill, skill);
    assert.ok((await skills.readDirectory(skill.uri.replace(/\/SKILL\.md$/, ""))).resources.length > 0);
    for (const resource of skill.resources) {
      assert.ok((await skills.read(skill, resource.uri)).verified);
    }
  }
  return listed.flatMap((skill) => skill.resources).length;
}

const [command, ...args] = process.argv.slice(2);
for (const [mode, revision] of [["legacy", "2025-11-25"], ["auto", "2026-07-28"]]) {
  const client = new Client({ name: "check", version: "0" }, { versionNegotiation: { mode } });
  await client.connect(new StdioClientTransport({ command, args }));
  try {
    assert.equal(client.getNegotiatedProtocolVersion(), revision);
    await checkTools(client);
    await checkSpawn(client);
    const files = await checkSkills(client);
    process.stdout.write(`TypeScript client, ${revision}: every tool called, ${files} skill files verified\n`);
  } finally {
    await client.close();
  }
}
