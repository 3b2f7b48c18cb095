//! HTML in which text cannot become markup: only a literal of this crate is taken as it is.

use std::fmt;

/// Markup that is safe to put in a page.
#[derive(Clone, Debug, Default)]
pub struct Html(String);

/// Like `format!`, but escapes each argument that is not [`Html`] already.
macro_rules! html {
    ($template:literal $(, $argument:expr)* $(,)?) => {
        // `concat!` keeps the template from capturing a variable, which would go unescaped.
        $crate::report::html::markup::Html::trusted(format!(
            concat!($template)
            $(, $crate::report::html::markup::Html::from($argument))*
        ))
    };
}
pub(super) use html;

impl Html {
    /// For [`html!`], and for text that is part of this program.
    pub fn trusted(markup: String) -> Self {
        Self(markup)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<T: AsRef<str>> From<T> for Html {
    fn from(text: T) -> Self {
        let mut markup = String::new();
        for character in text.as_ref().chars() {
            match character {
                '&' => markup.push_str("&amp;"),
                '<' => markup.push_str("&lt;"),
                '>' => markup.push_str("&gt;"),
                '"' => markup.push_str("&quot;"),
                '\'' => markup.push_str("&#39;"),
                _ => markup.push(character),
            }
        }
        Self(markup)
    }
}

impl FromIterator<Html> for Html {
    fn from_iter<I: IntoIterator<Item = Html>>(parts: I) -> Self {
        Self(parts.into_iter().map(|part| part.0).collect())
    }
}

impl fmt::Display for Html {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A table, or nothing if it has no rows. A heading that starts with `#` is that of a column of
/// numbers. A first cell that repeats the one above is left blank.
pub fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [Html; N]>,
) -> Html {
    let classes = headings.map(|heading| if heading.starts_with('#') { "number" } else { "text" });
    let mut above = None;
    let row = |mut cells: [Html; N]| {
        let repeats = above.replace(cells[0].0.clone()).is_some_and(|above| above == cells[0].0);
        if repeats {
            cells[0] = Html::default();
        }
        let cell = |(cell, class)| html!("<td class=\"{}\">{}</td>", class, cell);
        let cells: Html = cells.into_iter().zip(classes).map(cell).collect();
        html!("<tr class=\"{}\">{}</tr>\n", if repeats { "more" } else { "first" }, cells)
    };
    let body: Html = rows.into_iter().map(row).collect();
    if body.is_empty() {
        return body;
    }
    let heading = |(text, class): (&str, &str)| {
        html!("<th class=\"{}\">{}</th>", class, text.trim_start_matches('#'))
    };
    let head: Html = headings.into_iter().zip(classes).map(heading).collect();
    html!("<div class=\"wide\"><table>\n<tr>{}</tr>\n{}</table></div>\n", head, body)
}
