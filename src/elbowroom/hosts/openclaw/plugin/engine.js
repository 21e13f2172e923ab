// OpenClaw's side of the engine. Nothing here throws: OpenClaw would disable the engine until it restarts.
import { recent, resolved } from "./bridge.js";

const MOST_SESSIONS = 64;
const UNKNOWN_WINDOW = 128_000;

const sameMessages = (a, b) =>
  a.length === b.length && a.every((one, at) => one === b[at] || JSON.stringify(one) === JSON.stringify(b[at]));

export class Engine {
  #bridge;
  #delegate;
  #complete;
  #session = recent(MOST_SESSIONS, () => ({ uncounted: 0, tokens: 0, canRecall: true }));

  // `delegate` is OpenClaw's own compaction, for when Python cannot be had. `complete` asks its model.
  constructor(bridge, delegate, complete) {
    this.#complete = complete;
    this.#bridge = bridge;
    this.#delegate = delegate;
  }

  // A fresh object each time, since OpenClaw owns what a factory returns.
  contextEngine() {
    return {
      info: {
        id: "elbowroom",
        name: "Elbowroom",
        ownsCompaction: true,
        transcriptSemantics: {
          currentTurnFence: "before-current-turn-entry-v1",
          turnAdvancementIdempotency: "atomic-idempotent-v1",
        },
      },
      // Messages are archived by `assemble` and `commitTurn`.
      ingest: async () => ({ ingested: false }),
      assemble: (params) => this.#assemble(params),
      compact: (params) => this.#compact(params),
      commitTurn: (params) => this.#commitTurn(params),
    };
  }

  // `assemble` is told nothing of the system prompt and the tools, which count against the budget too.
  seePrompt({ sessionId, systemPrompt, tools }) {
    const schemas = tools?.map(({ name, description, parameters }) => ({ name, description, parameters }));
    Object.assign(this.#session(sessionId), { system: systemPrompt, tools: schemas });
  }

  async shrink({ toolName, args, isError, result }, { sessionId }) {
    const state = this.#session(sessionId);
    const content = [];
    for (const block of result.content) {
      const short =
        block.type === "text" &&
        (await this.#bridge.call("shrink", {
          session: sessionId ?? "default",
          text: block.text,
          name: toolName,
          arguments: args ?? {},
          failed: Boolean(isError),
          model: state.model,
          cut: state.canRecall,
          is_first: block === result.content.find(({ type }) => type === "text"),
        }));
      state.uncounted += short?.result?.uncounted ?? 0;
      content.push(short?.result ? { ...block, text: short.result.text } : block);
    }
    return { result: { ...result, content } };
  }

  async answer(sessionId, name, args) {
    return { content: await this.#bridge.toolContent(sessionId ?? "default", name, args), details: {} };
  }

  async #assemble({ sessionId, messages, tokenBudget, availableTools, model, runtimeSettings }) {
    const state = this.#session(sessionId);
    // A turn opens with one call. Before each request comes another, whose budget is the window less
    // OpenClaw's estimate of the turn so far.
    const window = runtimeSettings?.limits?.promptTokenBudget ?? tokenBudget ?? UNKNOWN_WINDOW;
    const running = window - (tokenBudget ?? window);
    const opensTurn = running <= 0;
    if (opensTurn) state.uncounted = 0;
    state.model = model;
    state.canRecall = availableTools?.has("elbowroom_recall") ?? true;

    // Those later calls are given the first one's answer, but a fold has to start from the whole history.
    const earlier = !opensTurn && state.turn && sameMessages(state.turn.opening, messages) && state.turn;
    const history = earlier ? earlier.history : messages;
    const { result } = await this.#bridge.call("assemble", {
      session: sessionId,
      messages: history,
      model,
      window,
      running: Math.max(running + state.uncounted, 0),
      // The first call's budget already leaves room for the prompt. Other tools wait behind tool search.
      system: opensTurn ? "" : state.system,
      tools: opensTurn ? [] : state.tools?.filter((tool) => availableTools?.has(tool.name) ?? true),
      // Runtimes other than OpenClaw's own make only the first call.
      record: !opensTurn || runtimeSettings?.executionHost?.id !== "openclaw-embedded",
    }, this.#complete);
    const view = result && resolved(result.messages, history);
    const sent = view ?? (earlier ? earlier.sent : messages);
    state.turn = { history, opening: earlier ? earlier.opening : opensTurn ? sent : messages, sent };
    state.tokens = result?.tokens ?? Math.ceil(JSON.stringify(sent).length / 4);
    const promptAuthority = result ? "assembled" : "preassembly_may_overflow";
    return { messages: [...sent], estimatedTokens: state.tokens, promptAuthority };
  }

  async #compact(params) {
    const { sessionId, currentTokenCount, customInstructions } = params;
    const { error } = await this.#bridge.call("compact", { session: sessionId, focus: customInstructions ?? "" });
    if (error) {
      const refusal = (cause) => ({ ok: false, compacted: false, reason: `${error}; ${cause}` });
      return await this.#delegate(params).catch(refusal);
    }
    const summary = "Earlier turns are folded into a digest from the next request on. The transcript stays whole.";
    const tokensBefore = currentTokenCount ?? this.#session(sessionId).tokens;
    return { ok: true, compacted: true, result: { summary, tokensBefore } };
  }

  async #commitTurn({ sessionId, advancementKey, messages }) {
    this.#session(sessionId).turn = undefined;
    const { result } = await this.#bridge.call("commit", { session: sessionId, key: advancementKey, messages });
    // Nothing is lost by a failure here: the next `assemble` archives the turn from OpenClaw's transcript.
    return { status: result ?? "committed" };
  }
}
