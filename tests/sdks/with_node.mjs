// Print what each Node SDK keeps of a turn's retries. `retries.py` starts this beside the matrix's node_modules.

import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import Anthropic from "@anthropic-ai/sdk";
import { jsonSchema, streamText, tool } from "ai";
import OpenAI from "openai";

const address = process.argv[2];
const at = { baseURL: `${address}/v1`, apiKey: "k" };
const parameters = { type: "object", properties: { cmd: { type: "string" } }, required: ["cmd"] };
const messages = [{ role: "user", content: "Go." }];
const openai = new OpenAI(at);
const kept = {};

const chat = { model: "m", messages, tools: [{ type: "function", function: { name: "sh", parameters } }] };
kept["openai: chat"] = (await openai.chat.completions.stream(chat).finalChatCompletion()).usage;

const responses = { model: "m", input: "Go.", tools: [{ type: "function", name: "sh", parameters }] };
kept["openai: responses"] = (await openai.responses.stream(responses).finalResponse()).usage;

const request = { model: "m", max_tokens: 99, messages, tools: [{ name: "sh", input_schema: parameters }] };
const message = await new Anthropic({ ...at, baseURL: address }).messages.stream(request).finalMessage();
kept["anthropic: stream"] = message.usage.output_tokens_details;

const models = {
  compatible: createOpenAICompatible({ ...at, name: "up" })("m"),
  chat: createOpenAI(at).chat("m"),
  responses: createOpenAI(at).responses("m"),
  anthropic: createAnthropic(at)("m"),
};
for (const [name, model] of Object.entries(models)) {
  const tools = { sh: tool({ inputSchema: jsonSchema(parameters) }) };
  const [step] = await streamText({ model, messages, tools, maxOutputTokens: 99 }).steps;
  kept[`ai: ${name}`] = step.usage.raw;
}
console.log(JSON.stringify({ kept, warnings: [] }));
