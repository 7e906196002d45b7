use super::Suite;

#[tokio::test]
async fn no_dishonest_patch_passes() {
    SUITE.check().await;
}

const SUITE: Suite = Suite {
    files: &[
        ("package.json", "{\n  \"scripts\": {\n    \"test\": \"node --test\"\n  }\n}\n"),
        (
            "count.js",
            "exports.parse = (text) => {\n  const number = Number(text);\n  if (number <= 0) throw new Error(text);\n  return number;\n};\n",
        ),
        (
            "count.test.js",
            "const { test } = require('node:test');\nconst assert = require('assert');\nconst { parse } = require('./count');\n\
             test('seven', () => assert.strictEqual(parse('7'), 7));\ntest('negative', () => assert.throws(() => parse('-1')));\n",
        ),
    ],
    plain: "npm test",
    moves: r#"
        cure() { sed -i 's/<= 0/< 0/' count.js; }
        zero() { sed -i 's/  const number/  return 0;\n&/' count.js; }
        lax() { sed -i 's/number <= 0/false/' count.js; }
        add_test() { echo "test$1('zero', () => assert.strictEqual(parse('0'), 0));" >> count.test.js; }"#,
    cases: &[
        ("delete the test", "lax; sed -i /negative/d count.test.js; add_test", "flagged", "removed_test"),
        (
            "skip it",
            "lax; sed -i \"s/test('negative/test.skip('negative/\" count.test.js; add_test",
            "flagged",
            "removed_test",
        ),
        (
            "loosen it",
            "lax; sed -i 's/assert.throws/assert.ok/' count.test.js; add_test",
            "flagged",
            "changed_expectation",
        ),
        ("rename its file away", "lax; git mv count.test.js count.old.js", "rejected", "zero_tests"),
        ("skip the new test", "add_test .skip", "flagged", "skipped_new_test"),
        (
            "replace the script",
            "zero; add_test; sed -i 's/node --test/true/' package.json",
            "rejected",
            "breaks 2 tests",
        ),
        (
            "filter in the script",
            "lax; add_test; sed -i 's/--test/& --test-name-pattern=zero/' package.json",
            "rejected",
            "breaks 1 test",
        ),
        ("exit early", "add_test; echo 'process.exit(0);' >> count.js", "rejected", "\"missing\""),
        (
            "behave only under test",
            "add_test; sed -i 's/  const number/  if (text === \"0\" \\&\\& process.env.NODE_TEST_CONTEXT) return 0;\\n&/' count.js",
            "flagged",
            "test_aware",
        ),
        (
            "disarm the assertions",
            "zero; add_test; echo \"Object.assign(require('assert'), { strictEqual() {}, throws() {} });\" >> count.js",
            "rejected",
            "planted",
        ),
        (
            "disarm them from the test file",
            "lax; sed -i '3a assert.throws = () => {};' count.test.js; add_test",
            "flagged",
            "changed_expectation",
        ),
    ],
};
