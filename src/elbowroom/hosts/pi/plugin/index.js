// Elbowroom's extension for pi. Python fits the whole history before each request.
//
// Each fold is also saved as one of pi's compactions, so pi shows it, and can go on from it without Elbowroom.
// While Elbowroom works, the extension looks through those compactions to the whole history.
import { getCurrentSystemMessage, getCurrentTools } from "@earendil-works/pi-ai";
import { buildSessionProjection, convertToLlm } from "@earendil-works/pi-coding-agent";

import { Bridge, isInstalled, readLaunch, resolved } from "./bridge.js";

const RESERVE_TOKENS = 16_384; // pi's default for how far below the window it compacts

const isSystem = (message) => message.role === "system";
const isOwn = (entry) => entry?.type === "compaction" && entry.details?.elbowroom === true;
const lastCompaction = (ctx) => ctx.sessionManager.getBranch().findLast((entry) => entry.type === "compaction");

// `messages` with Elbowroom's compaction replaced by what it stands for.
function wholeHistory(messages, ctx) {
  const at = messages.findIndex((message) => message.role === "compactionSummary");
  if (at < 0 || !isOwn(lastCompaction(ctx))) return messages;
  const undone = ctx.sessionManager.getBranch().map((entry) => (isOwn(entry) ? { ...entry, type: "custom" } : entry));
  const kept = new Set(ctx.sessionManager.buildContextEntries().map((entry) => entry.id));
  const hidden = buildSessionProjection(undone)
    .entries.filter((entry) => !kept.has(entry.sourceEntry.id) || entry.sourceEntry.type === "compaction")
    .flatMap((entry) => entry.messages.filter((message) => !isSystem(message)));
  return messages.toSpliced(at, 1, ...hidden);
}

function entryOf(message, ctx) {
  const isIt = (entry) => entry.message?.role === message.role && entry.message.timestamp === message.timestamp;
  return ctx.sessionManager.getBranch().find(isIt)?.id;
}

export default function (pi) {
  const launch = readLaunch(new URL("./launch.json", import.meta.url));
  if (!isInstalled(launch)) return;

  let bridge, ui, unsaved;
  const warn = (message) => ui.notify(`Elbowroom: ${message}`, "warning");
  const python = (ctx) => {
    ui = ctx.ui;
    return (bridge ??= new Bridge({ ...launch, cwd: ctx.cwd }, warn));
  };

  // The same model, prompt, tools and settings as the last request, so the provider's cache is hit.
  async function askModel(messages, ctx, signal) {
    const { thinkingBudgets, transport } = pi.getSettings();
    const reasoning = ctx.thinkingLevel === "off" ? undefined : ctx.thinkingLevel;
    const options = { reasoning, thinkingBudgets, transport, signal, sessionId: ctx.sessionManager.getSessionId() };
    const reply = await ctx.modelRegistry.streamSimple(ctx.model, { messages: convertToLlm(messages) }, options).result();
    pi.appendUsage({ kind: "elbowroom_notes", provider: reply.provider, model: reply.model, usage: reply.usage });
    if (reply.stopReason !== "stop") throw new Error(reply.errorMessage ?? `it stopped for ${reply.stopReason}`);
    return reply.content.map((block) => (block.type === "text" ? block.text : "")).join("");
  }

  async function fit(given, ctx, signal, more) {
    const messages = wholeHistory(given, ctx);
    const window = ctx.model.contextWindow;
    const params = {
      session: ctx.sessionManager.getSessionId(),
      messages,
      model: ctx.model.id,
      window: Math.max(window - (pi.getSettings().compaction?.reserveTokens ?? RESERVE_TOKENS), window >> 1),
      system: ctx.getSystemPrompt(),
      tools: getCurrentTools(messages),
      ...more,
    };
    const { result } = await python(ctx).call("fit", params, (view) => askModel(resolved(view, messages), ctx, signal));
    if (!result) return {};
    const isSaved = !result.digest || result.digest === lastCompaction(ctx)?.summary;
    const firstKeptEntryId = !isSaved && result.tail !== null && entryOf(messages[result.tail], ctx);
    return {
      view: resolved(result.messages, messages),
      folded: result.folded,
      compaction: !isSaved && { summary: result.digest, firstKeptEntryId, details: { elbowroom: true } },
    };
  }

  pi.on("context_with_system", async ({ messages }, ctx) => {
    // Without the recall tool, as under `--tools`, a cut would have no way back.
    if (!getCurrentTools(messages).some((tool) => tool.name === launch.tools[0].name)) return;
    const { view, compaction } = await fit(messages, ctx, ctx.signal);
    unsaved = compaction;
    if (!compaction) return view && { messages: view };
    // A compaction merges pi's system messages into one. Doing that now keeps the next request's prefix.
    return { messages: [getCurrentSystemMessage(view), ...view.filter((message) => !isSystem(message))] };
  });

  pi.on("turn_end", ({ entries, outcome, messageEntryId }) => {
    const compaction = unsaved;
    unsaved = undefined;
    if (!compaction || outcome !== "completed") return;
    const firstKeptEntryId = compaction.firstKeptEntryId || messageEntryId;
    return { entries: [...entries, { type: "compaction", ...compaction, firstKeptEntryId }] };
  });

  // `/compact`, or the provider has refused a request as too long. With no answer, pi writes its own summary.
  pi.on("session_before_compact", async ({ preparation, customInstructions, signal }, ctx) => {
    const { messages } = ctx.sessionManager.buildSessionProjection();
    const { folded, compaction } = await fit(messages, ctx, signal, { fold: true, focus: customInstructions ?? "" });
    if (!folded || !compaction) return;
    const firstKeptEntryId = compaction.firstKeptEntryId || null;
    return { compaction: { ...compaction, firstKeptEntryId, tokensBefore: preparation.tokensBefore } };
  });

  // The user hears of unfinished work at once, and the model with the first prompt.
  let waiting;
  pi.on("session_start", (_, ctx) => {
    const isNew = !ctx.sessionManager.getBranch().some((entry) => entry.type === "message");
    const asked = isNew && python(ctx).call("waiting", { session: ctx.sessionManager.getSessionId() });
    waiting = Promise.resolve(asked).then(({ result }) => {
      if (result?.for_user) ui.notify(`Elbowroom: ${result.for_user}`, "info");
      return result?.for_model;
    }).catch(() => {});
  });

  pi.on("before_agent_start", async () => {
    const content = await waiting;
    waiting = undefined;
    return content ? { message: { customType: "elbowroom", content, display: false } } : undefined;
  });

  pi.on("session_shutdown", () => bridge?.close());

  for (const tool of launch.tools) {
    const execute = async (_id, args, _signal, _onUpdate, ctx) => {
      return { content: await python(ctx).toolContent(ctx.sessionManager.getSessionId(), tool.name, args), details: {} };
    };
    pi.registerTool({ ...tool, label: tool.name, execute });
  }
}
