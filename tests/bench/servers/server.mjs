// A server on the official TypeScript SDK with one tool and no gates.
//
// Usage: node server.mjs PAYLOAD, where the file holds the result of get_skill.

import { readFileSync } from "node:fs";

import { McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import * as z from "zod";

// Read by the first call, so that it doesn't count against the time to start.
let skill;

function getSkill({ slug }) {
  if (slug !== "sample") {
    throw new Error("no such skill");
  }
  skill ??= JSON.parse(readFileSync(process.argv[2], "utf8"));
  return skill;
}

serveStdio(() => {
  const server = new McpServer({ name: "typescript", version: "0" });
  const inputSchema = z.object({ slug: z.string() });
  server.registerTool("get_skill", { description: "Read a skill.", inputSchema }, getSkill);
  return server;
});
