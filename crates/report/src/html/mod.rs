//! report.html: one file that needs no network.

use hotcold_chart::Drawing;
use hotcold_model::Problem;
use html_escape::encode_quoted_attribute as escaped;

use crate::explanation::Story;
use crate::table::Table;

/// Tables are cut off after this many rows. The CSV files hold the rest.
const MAX_ROWS: usize = 2000;

/// Further explanations have only their sentence.
const MAX_STORIES: usize = 100;

/// A content security policy that blocks all network requests, whatever the page contains.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; font-src data:; img-src data:";

/// The contents of a report, in page order.
#[derive(Debug, Default)]
pub struct Report<'a> {
    /// The page's heading, usually the question that the experiment asks.
    pub title: String,
    /// The main result, in a sentence or two.
    pub finding: String,
    /// One line that says when and where the run was measured.
    pub byline: String,
    /// The figures.
    pub drawings: &'a [Drawing],
    /// The results, each under its heading.
    pub tables: Vec<(String, Table)>,
    /// The paragraphs below the last of those.
    pub table_notes: Vec<String>,
    /// The explanations, if there are profiles.
    pub stories: &'a [Story<'a>],
    /// What those rest on.
    pub about_stories: String,
    /// What a reader should know before trusting the results.
    pub warnings: Vec<Problem>,
    /// How it was measured, in a paragraph. May be empty.
    pub method: String,
    /// The machine, or what differs between machines.
    pub facts: Vec<(String, Table)>,
    /// Files and commands, each under its heading.
    pub listings: Vec<(String, String)>,
}

impl Report<'_> {
    /// Renders the page.
    pub fn html(&self) -> String {
        let figures: String = self.drawings.iter().enumerate().map(figure).collect();
        let tables = |tables: &[(String, Table)]| -> String {
            tables.iter().map(|(title, rows)| section(title, &table(rows))).collect()
        };
        let warning = |warning: &Problem| {
            format!(
                "<li><strong>{}.</strong> {}</li>\n",
                escaped(&warning.cause),
                escaped(&warning.remedy)
            )
        };
        let (caution, warnings) = match self.warnings.len() as u64 {
            0 => (String::new(), "<p>None.</p>".to_owned()),
            count => (
                format!(
                    " <a href=\"#warnings\">{}</a>",
                    hotcold_model::text::counted(count, "warning")
                ),
                format!(
                    "<ul class=\"warnings\">\n{}</ul>",
                    self.warnings.iter().map(warning).collect::<String>()
                ),
            ),
        };
        let listings: String = self
            .listings
            .iter()
            .map(|(title, text)| section(title, &format!("<pre>{}</pre>", escaped(text))))
            .collect();
        let notes: String = self.table_notes.iter().map(|it| paragraph(it)).collect();
        let method = match self.method.as_str() {
            "" => String::new(),
            method => section("Method", &paragraph(method)),
        };
        format!(
            include_str!("page.html"),
            policy = POLICY,
            style = include_str!("page.css"),
            script = include_str!("page.js"),
            title = escaped(&self.title),
            finding = escaped(&self.finding),
            byline = escaped(&self.byline),
            caution = caution,
            figures = figures,
            tables = tables(&self.tables) + &notes + &self.explanations(),
            warnings = warnings,
            facts = method + &tables(&self.facts),
            listings = listings,
        )
    }

    fn explanations(&self) -> String {
        if self.stories.is_empty() {
            return String::new();
        }
        let story = |(index, story): (usize, &Story<'_>)| {
            let notes: String = story.notes().iter().map(|it| paragraph(it)).collect();
            if !story.has_tables() || index >= MAX_STORIES {
                return paragraph(&story.sentence()) + &notes;
            }
            format!(
                "<details{}><summary>{}</summary>\n{}{notes}</details>\n",
                if index == 0 { " open" } else { "" },
                escaped(&story.sentence()),
                story.tables().iter().map(table).collect::<String>()
            )
        };
        let stories: String = self.stories.iter().enumerate().take(MAX_ROWS).map(story).collect();
        section("Why", &(stories + &paragraph(&self.about_stories)))
    }
}

fn paragraph(text: &str) -> String {
    format!("<p>{}</p>\n", escaped(text))
}

fn section(title: &str, body: &str) -> String {
    format!("<section>\n<h2>{}</h2>\n{body}\n</section>\n", escaped(title))
}

fn figure((number, drawing): (usize, &Drawing)) -> String {
    format!("<figure>{}</figure>\n", drawing.svg_with_font_name(&format!("figure-{number}")))
}

fn table(table: &Table) -> String {
    let row = |tag: &str, cells: &[String]| {
        let cell = |(index, text): (usize, &String)| {
            let class = if table.words.contains(&index) { " class=\"words\"" } else { "" };
            format!("<{tag}{class}>{}</{tag}>", escaped(text))
        };
        format!("<tr>{}</tr>\n", cells.iter().enumerate().map(cell).collect::<String>())
    };
    let rows: String = table.rows.iter().take(MAX_ROWS).map(|cells| row("td", cells)).collect();
    let rest = if table.rows.len() > MAX_ROWS {
        "<p>The remaining rows are in the CSV files.</p>"
    } else {
        ""
    };
    format!(
        "<div class=\"wide\"><table>\n<thead>{}</thead>\n<tbody>\n{rows}</tbody></table></div>{rest}",
        row("th", &table.header)
    )
}
