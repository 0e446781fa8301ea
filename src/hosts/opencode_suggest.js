// Written by `skillgate init`, which replaces any change here.
// Tells the model which of the project's skills fit a prompt.
import { spawn } from "node:child_process";

export const SkillgateSuggest = async ({ directory }) => {
  // The text to add, or nothing. Whatever goes wrong, the prompt goes through.
  const report = (hook_event_name, session_id, fields) =>
    new Promise((resolve) => {
      const options = { cwd: directory, stdio: ["pipe", "pipe", "ignore"], windowsHide: true, timeout: 5000 };
      const hook = spawn("skillgate", ["hook", "suggest"], options);
      let answer = "";
      hook.on("error", () => resolve());
      hook.on("close", () => resolve(answer));
      hook.stdout.setEncoding("utf8").on("data", (text) => (answer += text));
      hook.stdin.on("error", () => {});
      hook.stdin.end(JSON.stringify({ host: "opencode", hook_event_name, session_id, ...fields }));
    })
      .then((answer) => JSON.parse(answer).hookSpecificOutput.additionalContext)
      .catch(() => undefined);

  // By session, the slash command that its next message comes from.
  const commands = new Map();

  return {
    "command.execute.before": async ({ sessionID, command }) => {
      commands.set(sessionID, `/${command}`);
    },
    "chat.message": async ({ sessionID }, { message, parts }) => {
      const typed = parts.filter((part) => part.type === "text" && !part.synthetic);
      const prompt = commands.get(sessionID) ?? typed.map((part) => part.text).join("\n");
      commands.delete(sessionID);
      const text = typed.length > 0 && (await report("UserPromptSubmit", sessionID, { prompt }));
      if (!text) return;
      // Parts are kept in the order of their ids.
      const id = `${parts.at(-1).id}s`;
      parts.push({ id, sessionID, messageID: message.id, type: "text", synthetic: true, text });
    },
    "tool.execute.after": async ({ tool, sessionID, args }) => {
      if (tool !== "skillgate_get_skill" && tool !== "skill") return;
      await report("PostToolUse", sessionID, { tool_name: tool, tool_input: args });
    },
    event: async ({ event }) => {
      if (event.type === "session.compacted") await report("PostCompact", event.properties.sessionID);
    },
  };
};
