// Prints one line for each way in which recorded traffic departs from GitHub's OpenAPI description or its GraphQL
// schema.
//
// Requests must match it in full. The stand-in's answers and webhooks leave out fields that agent-fix does not
// read, so there nothing is required, but every field that is sent must exist with that type.
const Ajv = require("ajv");
const graphql = require("graphql");
const { isDeepStrictEqual } = require("node:util");
const description = require("@octokit/openapi/generated/api.github.com.json");
const { calls, webhooks } = require(process.argv[2]);

const resolve = (node) =>
  node?.$ref ? resolve(node.$ref.split("/").slice(1).reduce((parent, key) => parent[key], description)) : node;

// Follows the value, so that only the schemas that it reaches are expanded.
function tighten(reference, value, partial) {
  const { properties, items, required, allOf, oneOf, anyOf, nullable, type, enum: allowed, maxLength, additionalProperties } = resolve(reference);
  if (value === null) return nullable ? {} : false;
  if (allOf) return tighten({ type, properties: Object.assign({}, ...allOf.map((part) => resolve(part).properties)) }, value, partial);
  const schema = { type, enum: allowed, maxLength, required: partial ? undefined : required };
  const choices = oneOf ?? anyOf;
  if (choices && !properties) schema.anyOf = choices.map((choice) => tighten(choice, value, partial));
  if (properties && typeof value === "object") {
    const sent = Object.keys(value).filter((key) => key in properties);
    schema.properties = Object.fromEntries(sent.map((key) => [key, tighten(properties[key], value[key], partial)]));
    schema.additionalProperties = additionalProperties?.type === "string" && additionalProperties;
  }
  if (items && Array.isArray(value) && value.length) schema.items = value.map((item) => tighten(items, item, partial));
  return JSON.parse(JSON.stringify(schema));
}

const ajv = new Ajv({ strict: false });
function check(what, holder, value, partial) {
  const schema = resolve(holder)?.content?.["application/json"]?.schema;
  if (!schema) console.log(`${what}: not in the description`);
  else if (!ajv.validate(tighten(schema, value, partial), value)) console.log(`${what}: ${JSON.stringify(ajv.errors)}`);
}

// A query is run on the stand-in's own answer, which must come back unchanged.
const schema = graphql.buildClientSchema(require("./node_modules/@octokit/graphql-schema/schema.json"));
function checkQuery({ query, variables }, { data }) {
  const result = graphql.graphqlSync({ schema, source: query, variableValues: variables, rootValue: data });
  if (result.errors) console.log(`${query.split("(")[0]}: ${result.errors.map((error) => error.message)}`);
  else if (data && !isDeepStrictEqual(JSON.parse(JSON.stringify(result.data)), data)) console.log(`${query.split("(")[0]}: another shape`);
}

const paths = Object.keys(description.paths).sort((a, b) => a.split("{").length - b.split("{").length);
for (const { method, uri, request, status, response } of calls) {
  if (uri === "/graphql") {
    checkQuery(request, response);
    continue;
  }
  // Any path of a repository that has moved is redirected, and a log is text behind a redirect.
  if ([301, 302, 307].includes(status)) continue;
  const url = new URL(uri, "http://localhost");
  const fits = (path) => new RegExp(`^${path.replace(/(?<=\/git\/refs?\/){ref}$/, ".+").replace(/{[^}]+}/g, "[^/]+")}$`).test(url.pathname);
  const operation = description.paths[paths.find(fits)]?.[method.toLowerCase()];
  const known = (operation?.parameters ?? []).map((parameter) => resolve(parameter).name);
  for (const name of url.searchParams.keys()) if (!known.includes(name)) console.log(`${uri}: unknown parameter ${name}`);
  // Any operation can meet a dead token or a repository out of reach, though few describe it. The same
  // goes for a conditional request.
  if ([304, 401, 404].includes(status) && operation) continue;
  if (method !== "GET" && (request !== null || operation?.requestBody)) check(`request ${method} ${uri}`, operation?.requestBody, request, false);
  check(`answer ${status} to ${method} ${uri}`, operation?.responses[status], response, true);
}
for (const { event, payload } of webhooks) {
  const name = [event, payload.action].filter(Boolean).join("-").replaceAll("_", "-");
  check(`webhook ${name}`, description["x-webhooks"][name]?.post.requestBody, payload, true);
}
