// Prints one line for each answer of agent-fix's own API that departs from its OpenAPI description.
const Ajv = require("ajv/dist/2020");
const { description, answers } = require(process.argv[2]);

const ajv = new Ajv({ strict: false, validateFormats: false }).addSchema({ components: description.components }, "api");
for (const [path, answer] of answers) {
  const [operation] = Object.values(description.paths[path]);
  const { $ref } = operation.responses[200].content["application/json"].schema;
  if (!operation.summary) console.log(`${path} has no summary`);
  if (!ajv.validate(`api${$ref}`, answer)) console.log(`${path}: ${ajv.errorsText()}`);
}
