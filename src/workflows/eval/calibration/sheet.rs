//! The sheet that people fill in, read back as spreadsheets save it.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, bail, ensure};

use crate::{
    adapters::store::ratings::Rating,
    base::{
        sheet::{self, SEPARATORS},
        text,
    },
};

const COLUMNS: [&str; 4] = ["case", "rating", "note", "rater"];

pub fn blank<'a>(cases: impl Iterator<Item = &'a str>) -> String {
    cases.fold(COLUMNS.join(",") + "\n", |sheet, case| sheet + case + ",,,\n")
}

pub fn load(file: &Path) -> Result<String> {
    text::read(file, "ratings")
}

/// Without the spaces, capitals and quotes that typing or a spreadsheet adds.
fn word(cell: &str) -> String {
    text::without_invisible(cell).trim_matches(|c: char| c.is_whitespace() || "'\"".contains(c)).to_lowercase()
}

fn is_header(row: &[String]) -> bool {
    COLUMNS[..2].iter().all(|column| row.iter().any(|cell| word(cell) == *column))
}

/// `cases` has each case's attempt. A row with no rating is passed over.
pub fn read(content: &str, cases: &BTreeMap<String, String>) -> Result<Vec<Rating>> {
    let rows = sheet::rows(content, is_header)
        .context("no row names the columns `case` and `rating`; save the sheet as CSV")?;
    let header: Vec<_> = rows[0].1.iter().map(|cell| word(cell)).collect();
    let places = COLUMNS.map(|column| Vec::from_iter((0..header.len()).filter(|place| header[*place] == column)));
    ensure!(places.iter().all(|places| places.len() < 2), "two columns have one name; give each rater their own rows");

    let mut ratings = BTreeMap::new();
    for (_, row) in rows.iter().filter(|(_, row)| !is_header(row)) {
        let [case, rating, note, rater] =
            places.each_ref().map(|places| places.first().and_then(|place| row.get(*place)).map_or("", String::as_str));
        let (case, shown) = (word(case), text::headline(case, 60));
        // A quote that is left open swallows the rows after it.
        let inner_lines = row.iter().flat_map(|cell| cell.split(['\r', '\n']).skip(1));
        let mut swallowed = inner_lines.flat_map(|line| line.split(SEPARATORS));
        ensure!(
            !swallowed.any(|cell| cases.contains_key(&word(cell))),
            "a quote in the row of `{shown}` is never closed"
        );
        let passes = match &word(rating)[..] {
            "" => continue,
            "pass" | "passed" | "yes" | "y" | "true" | "1" => true,
            "fail" | "failed" | "no" | "n" | "false" | "0" => false,
            other => bail!("`{shown}` is rated `{}`; write `pass` or `fail`", text::headline(other, 40)),
        };
        let attempt = cases.get(&case).with_context(|| format!("`{shown}` is no case of this database's samples"))?;
        let rater = text::headline(&word(rater), 100);
        let rating =
            Rating { attempt: attempt.clone(), rater: rater.clone(), passes, note: text::headline(note, 2000) };
        let earlier = ratings.insert((attempt, rater), rating);
        ensure!(
            earlier.is_none_or(|earlier| earlier.passes == passes),
            "`{shown}` is rated both ways; keep one row, or name each `rater`"
        );
    }
    ensure!(!ratings.is_empty(), "no row has a rating; write `pass` or `fail` in that column");
    Ok(ratings.into_values().collect())
}
