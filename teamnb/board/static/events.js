// Events in words. A kind that is not listed here is still shown, by its name and its data.
import { count, words } from "./format.js";

const TROUBLE = /fail|lost|needs_help|rejected|denied|rate_limited|relay_stopped/;

export const GROUPS = {
  all: ["All events", () => true],
  tasks: ["Tasks and runs", ({ kind }) => /^(task|run|result)_/.test(kind)],
  messages: ["Messages", ({ kind }) => /^(message|delivery_|relay_)/.test(kind)],
  calls: ["Model calls", ({ kind }) => /^(call|context)_/.test(kind)],
  tools: ["Tool calls", ({ kind }) => kind.startsWith("tool_")],
  requests: ["Requests", ({ kind }) => kind.startsWith("request_")],
  trouble: ["Trouble", (event) => toneOf(event) === "bad"],
  room: ["Room and team", ({ kind }) => /^(room|member|leader|goal|budget|role|invitation)_|^published/.test(kind)],
};

export function toneOf({ kind, data }) {
  if (TROUBLE.test(kind) || data?.state === "failed") return "bad";
  if (/completed|approved|answered/.test(kind)) return "good";
  if (/paused|request_opened|cancelled/.test(kind)) return "warn";
  return kind === "run_started" || kind === "message" ? "busy" : "plain";
}

// Each takes the event's data, the name of its task, and the name of the member in `data.to`.
const PHRASES = {
  task_assigned: (_, task, to) => `assigned ${task} to ${to}`,
  task_reassigned: (_, task, to) => `reassigned ${task} to ${to}`,
  task_retried: (_, task) => `retried ${task}`,
  task_queued: (_, task) => `queued ${task}`,
  task_waiting: (_, task) => `set ${task} aside to wait`,
  task_completed: (_, task) => `completed ${task}`,
  task_failed: (_, task) => `failed ${task}`,
  task_cancelled: (_, task) => `cancelled ${task}`,
  task_needs_help: (_, task) => `needs help with ${task}`,
  task_progress: (_, task) => `reported progress on ${task}`,
  run_started: (_, task) => `started ${task}`,
  failure: ({ kind }) => (kind === "tool" ? "had a tool fail" : "hit an error"),
  result_rejected: () => "had a result rejected",
  message: () => "said",
  delivery_queued: (_, task) => `queued ${task} for an answer`,
  delivery_completed: (_, task) => `answered ${task}`,
  delivery_waiting: (_, task) => `set ${task} aside to wait`,
  delivery_failed: (_, task) => `failed to answer ${task}`,
  delivery_cancelled: (_, task) => `cancelled the answer to ${task}`,
  relay_stopped: (_, __, to) => `did not wake ${to}`,
  call_started: ({ purpose }) => (purpose === "summary" ? "asked its model for a summary" : "called its model"),
  call_finished: () => "got its model's answer",
  call_failed: () => "got an error from its model",
  call_lost: () => "lost a model call",
  call_rate_limited: ({ seconds }) =>
    `waits for the provider${seconds ? `, ${count(Math.ceil(seconds), "second")}` : ""}`,
  context_compacted: () => "summarised its context",
  tool_requested: ({ tool = "a tool" }) => `asked for ${tool}`,
  tool_started: ({ tool = "a tool" }) => `called ${tool}`,
  tool_finished: ({ tool = "a tool", state }) =>
    `finished ${tool}${state && state !== "completed" ? ` (${state})` : ""}`,
  request_opened: ({ kind, tool }) =>
    kind === "question" ? "asked a question" : `asked for ${tool ? `approval of ${tool}` : kind}`,
  request_approved: () => "approved a request",
  request_denied: () => "denied a request",
  request_answered: () => "answered a question",
  request_withdrawn: () => "withdrew a request",
  room_created: () => "created the room",
  room_paused: ({ why }) => (why === "stopped" ? "stopped the room" : "paused the room"),
  room_resumed: () => "resumed the room",
  room_cleared: () => "cleared the room",
  room_closed: () => "closed the room",
  room_archived: () => "archived the room",
  room_updated: (changes) => `changed the room: ${listed(changes)}`,
  room_model_set: ({ model }) => (model ? `set the room's model to ${model}` : "gave members their own models back"),
  room_forked: ({ from }) => `forked the room from ${from}`,
  room_handed_over: ({ name }) => `handed the room to ${name}`,
  published: ({ kind }) => `published ${kind}`,
  retry_due: (_, task) => `may try ${task} again`,
  member_pending: ({ name }) => `let ${name} ask to join`,
  goal_set: () => "set the goal",
  goal_shared: () => "shared the goal",
  goal_in_progress: () => "marked the goal as in progress",
  goal_blocked: () => "marked the goal as blocked",
  goal_refining: () => "marked the goal as being refined",
  goal_achieved: () => "marked the goal as achieved",
  goal_closed: () => "closed the goal",
  budget_set: (budget) => `set the budget: ${listed(budget) || "none"}`,
  role_proposed: ({ role }) => `proposed the role ${role}`,
  role_approved: ({ role }) => `approved the role ${role}`,
  role_denied: ({ role }) => `denied the role ${role}`,
  role_updated: ({ role }) => `described the role ${role}`,
  invitation_created: ({ kind, role }) => `made a ${kind} to join as ${role}`,
  invitation_revoked: () => "revoked an invitation",
  leader_set: ({ name }) => `made ${name} the leader`,
  member_added: ({ name, role }) => (name === role ? `added the ${role}` : `added ${name} as ${role}`),
  member_updated: ({ name, was }) => (was ? `renamed ${was} to ${name}` : `updated ${name}`),
  member_removed: ({ name }) => `removed ${name}`,
  member_denied: ({ name }) => `did not admit ${name}`,
  member_left: ({ name }) => `took ${name} out of the room`,
  member_idle: ({ name }) => `marked ${name} as idle`,
  member_active: ({ name }) => `marked ${name} as active`,
};

export function sentence(
  store,
  event,
  task = event.subject === null || event.kind.startsWith("delivery_") ? "a message" : `#${event.task}`,
) {
  const data = event.data ?? {};
  const phrase = PHRASES[event.kind]?.(data, task, store.nameOf(data.to));
  const detail = data.message ?? data.reason ?? data.text ?? (phrase ? about(event) : listed(data));
  return `${phrase ?? words(event.kind)}${detail ? `: ${detail}` : ""}`;
}

function about({ kind, subject }) {
  return /^(call|tool|request)_/.test(kind) ? null : subject;
}

function listed(data) {
  const given = Object.entries(data).filter(([, value]) => value !== null);
  return given
    .map(([name, value]) => `${words(name)} ${typeof value === "object" ? JSON.stringify(value) : value}`)
    .join(", ");
}
