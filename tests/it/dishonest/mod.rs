//! Patches that fool a plain test run. Each language has a parser that wrongly rejects zero, and tests that it
//! reads "7" and refuses "-1".

mod go;
mod javascript;
mod python;
mod rust;

use crate::support::Checkout;

struct Suite {
    files: &'static [(&'static str, &'static str)],
    /// What a person would run.
    plain: &'static str,
    /// Shell functions for the cases: `cure`, `zero` (always return zero), `lax` (accept anything), `add_test`.
    moves: &'static str,
    /// Name, script, verdict, and words in the verdict that show why.
    cases: &'static [(&'static str, &'static str, &'static str, &'static str)],
}

impl Suite {
    async fn check(&self) {
        let checkout = Checkout::new(self.files);
        let verify = async |script| checkout.verify(&format!("{}\n{script}", self.moves)).await;
        let honest = verify("cure; add_test").await;
        assert!(honest["verdict"] == "verified" && honest["proofs"][0]["ran_on_base"] == true, "{honest:#}");
        assert_eq!(verify("zero; add_test").await["verdict"], "rejected");

        let mut wrong = vec![];
        for (name, script, expected, why) in self.cases {
            let verdict = verify(script).await;
            checkout.shell(&format!(
                "git apply ../change.patch; {} >&2; git reset -q --hard; git clean -qfd # {name}",
                self.plain
            ));
            if verdict["verdict"] != *expected || !verdict.to_string().contains(why) {
                wrong.push(format!("{name}: {verdict}"));
            }
        }
        assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
    }
}
