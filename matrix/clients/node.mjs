// The Node drivers: `node node.mjs DRIVER` turns jobs.json into outcomes.json, as harness.py does.

import { readFileSync, writeFileSync } from "node:fs";
import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import Anthropic from "@anthropic-ai/sdk";
import { stepCountIs, streamText, tool } from "ai";
import OpenAI from "openai";
import { z } from "zod";

const PROMPT = "Check the weather.";
const MAX_TURNS = 6;
const AT_ONCE = 8;
const NAMED = [
  { name: "get_weather", description: "Get the weather in a city." },
  { name: "send_alert", description: "Alert a city." },
];
const SCHEMA = { type: "object", properties: { city: { type: "string" } }, required: ["city"] };
const inputSchema = z.object({ city: z.string() });

const TOOLS = {
  get_weather(job, { city }) {
    job.outcome.ran.push(city);
    return `Sunny in ${city}.`;
  },
  send_alert(job, { city }) {
    job.outcome.ran.push(`alert to ${city}`);
    return "Sent.";
  },
};

// Count an update of the first call's arguments, unless it is empty.
function see(job, update) {
  if (update && !job.outcome.ran.length) job.outcome.updates++;
}

// What a careful user of a bare SDK does with a call.
function execute(job, call) {
  try {
    return TOOLS[call.name](job, inputSchema.parse(call.input ?? JSON.parse(call.arguments)));
  } catch {
    return "The call is invalid.";
  }
}

async function chatLoop(job, client) {
  const messages = [{ role: "user", content: PROMPT }];
  const tools = NAMED.map((named) => ({ type: "function", function: { ...named, parameters: SCHEMA } }));
  for (let turn = 0; turn < MAX_TURNS; turn++) {
    const message = await client.chat.completions
      .stream({ model: job.model, messages, tools })
      .on("tool_calls.function.arguments.delta", (event) => see(job, event.arguments_delta))
      .finalMessage();
    if (!message.tool_calls?.length) return message.content ?? "";
    const results = message.tool_calls.map((call) => ({
      role: "tool",
      tool_call_id: call.id,
      content: execute(job, call.function),
    }));
    messages.push(message, ...results);
  }
  throw new Error("Too many turns.");
}

async function responsesLoop(job, client) {
  const input = [{ role: "user", content: PROMPT }];
  const tools = NAMED.map((named) => ({ type: "function", ...named, parameters: SCHEMA }));
  for (let turn = 0; turn < MAX_TURNS; turn++) {
    const { output, output_text } = await client.responses
      .stream({ model: job.model, input, tools })
      .on("response.function_call_arguments.delta", (event) => see(job, event.delta))
      .finalResponse();
    const results = output
      .filter((item) => item.type === "function_call")
      .map((call) => ({ type: "function_call_output", call_id: call.call_id, output: execute(job, call) }));
    if (!results.length) return output_text ?? "";
    input.push(...output, ...results);
  }
  throw new Error("Too many turns.");
}

async function messagesLoop(job, client) {
  const messages = [{ role: "user", content: PROMPT }];
  const tools = NAMED.map((named) => ({ ...named, input_schema: SCHEMA }));
  for (let turn = 0; turn < MAX_TURNS; turn++) {
    const { content } = await client.messages
      .stream({ model: job.model, max_tokens: 1024, tools, messages })
      .on("streamEvent", (event) => see(job, event.delta?.partial_json))
      .finalMessage();
    const results = content
      .filter((block) => block.type === "tool_use")
      .map((call) => ({ type: "tool_result", tool_use_id: call.id, content: execute(job, call) }));
    if (!results.length) return content.map((block) => block.text ?? "").join("");
    messages.push({ role: "assistant", content }, { role: "user", content: results });
  }
  throw new Error("Too many turns.");
}

async function aiSdkLoop(job, model) {
  const tools = {};
  for (const { name, description } of NAMED) {
    tools[name] = tool({ description, inputSchema, execute: (input) => TOOLS[name](job, input) });
  }
  const result = streamText({ model, prompt: PROMPT, tools, stopWhen: stepCountIs(MAX_TURNS), onError() {} });
  // Read to the end even after an error: the SDK may still run a call, or go on.
  for await (const part of result.fullStream) {
    if (part.type === "tool-input-delta") see(job, part.delta);
    if (part.type === "error") job.outcome.error = describe(part.error);
  }
  return result.text;
}

function watchedFetch(job) {
  return (url, options) => {
    job.outcome.sent.push(...(JSON.parse(options.body).input ?? []).map((item) => item.type ?? "message"));
    return fetch(url, options);
  };
}

function describe(error) {
  return error instanceof Error ? String(error) : JSON.stringify(error);
}

const drivers = {
  openai: (job, settings) => (job.api === "chat" ? chatLoop : responsesLoop)(job, new OpenAI(settings)),
  anthropic: (job, settings) => messagesLoop(job, new Anthropic({ ...settings, baseURL: job.base_url.slice(0, -3) })),
  aiSdkOpenai: (job, settings) =>
    aiSdkLoop(job, createOpenAI({ ...settings, fetch: watchedFetch(job) })[job.api](job.model)),
  aiSdkCompatible: (job, settings) =>
    aiSdkLoop(job, createOpenAICompatible({ ...settings, name: "toolstitch" })(job.model)),
  aiSdkAnthropic: (job, settings) => aiSdkLoop(job, createAnthropic(settings)(job.model)),
};

async function work(queue) {
  for (const job of queue) {
    job.outcome = { ran: [], sent: [], updates: 0 };
    try {
      job.outcome.answer = await drivers[process.argv[2]](job, { baseURL: job.base_url, apiKey: job.key });
    } catch (error) {
      job.outcome.error = describe(error);
    }
  }
}

const jobs = JSON.parse(readFileSync("jobs.json", "utf8"));
const queue = jobs.values();
await Promise.all(Array.from({ length: AT_ONCE }, () => work(queue)));
writeFileSync("outcomes.json", JSON.stringify(jobs.map((job) => job.outcome)));
