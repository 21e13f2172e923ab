// Elbowroom's mod. The client compacts as it always does, so all that it keeps stays, and its one summary
// serves as the model's notes. The mod puts the digest in front of that summary.
//
// A mod cannot keep a process, so each call starts Python's end of the bridge for one line.
import launch from "./launch.js";

const PROTOCOL = 1;
const TIMEOUT_MS = 120_000;
const SMALL_CHARS = 2_000;

// After any fault there is no result, and the client's own work stands. Python records why, for `doctor`.
async function call($, method, params) {
  try {
    const where = { session: await $.session.id(), project: await $.session.root(), scope: launch.project };
    const stdin = JSON.stringify({ id: 0, protocol: PROTOCOL, method, params: { ...where, ...params } });
    const { stdout } = await $.process.run(launch.command, { stdin, timeoutMs: TIMEOUT_MS });
    return JSON.parse(stdout).result;
  } catch {
    return undefined;
  }
}

const isDigest = (message) => message.text.startsWith("[elbowroom digest");
// Thinking is a row with nothing else in it. It is bound to the old history, so a provider would refuse it.
const isThinking = (message) => message.role === "assistant" && !message.text && !message.toolUses.length;

export function register(on) {
  // The hooks and the shell prefix leave to the mod what it does.
  on("session.start", async ($, e, next) => {
    if (await call($, "serves", {})) await $.env.set("ELBOWROOM_MOD", "1");
    return next(e);
  });

  on("session.compact", async ($, e, next) => {
    const { transcriptPath } = await $.session.info();
    const asked = { transcript: transcriptPath, agent: e.agentId ?? "", focus: e.instructions ?? "" };
    // The digest is written while the model writes its summary, so that nobody waits for it.
    const drafting = call($, "digest", asked);
    const made = await next(e);
    const draft = await drafting;
    // With the plug-in and an install, or installs at two scopes, this runs twice.
    if (!draft || !made.messages || made.messages.some(isDigest)) return made;
    const digest = await call($, "digest", { ...asked, draft, after: made.tokensAfter ?? 0 });
    if (!digest) return made;
    const kept = made.messages.filter((message) => !isThinking(message));
    const messages = [{ role: "user", text: digest.text, toolUses: [] }, ...kept];
    return { ...made, messages, ...(made.tokensAfter && { tokensAfter: made.tokensAfter + digest.tokens }) };
  });

  // No hook can replace a failed command's output.
  on("session.append", { door: "tool-result" }, async ($, e, next) => {
    const content = [];
    for (const block of e.message.content) {
      const isLong = block.is_error && typeof block.content === "string" && block.content.length >= SMALL_CHARS;
      const failure = { text: block.content, tool: e.origin.tool ?? "", call: block.tool_use_id ?? "" };
      const short = isLong && (await call($, "shrink", failure));
      content.push(short ? { ...block, content: short } : block);
    }
    const isSame = content.every((block, at) => block === e.message.content[at]);
    return next(isSame ? e : { ...e, message: { ...e.message, content } });
  });
}
