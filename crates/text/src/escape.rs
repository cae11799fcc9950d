//! Escapes that keep a user's text from acting as markup, a formula or a terminal command.

/// One line with no control or direction characters. Every other escape starts here.
pub fn line(text: &str) -> String {
    let acts = |c: char| {
        c.is_control()
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    text.chars().map(|c| if acts(c) { ' ' } else { c }).collect()
}

/// As [`line`], but keeping line breaks, for tracebacks.
pub fn lines(text: &str) -> String {
    text.lines().map(line).collect::<Vec<_>>().join("\n")
}

/// A quotation of text from outside: one [`line`] without any key, cut to `max_chars`.
pub fn excerpt(text: &str, max_chars: usize) -> String {
    let text = &*super::secrets::scrub(text);
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => line(&text[..end]) + "…",
        None => line(text),
    }
}

const FORMULA_STARTS: [char; 4] = ['=', '+', '-', '@'];

/// Text for a CSV cell that a spreadsheet will not run as a formula, even one that splits cells at semicolons.
pub fn spreadsheet(text: &str) -> String {
    let defused = |part: &str| {
        let is_formula = part.trim_start().starts_with(FORMULA_STARTS) && part.parse::<f64>().is_err();
        if is_formula { format!("'{part}") } else { part.to_owned() }
    };
    line(text).split(';').map(defused).collect::<Vec<_>>().join(";")
}

/// Undoes [`spreadsheet`].
pub fn without_spreadsheet_marks(cell: &str) -> String {
    let parts = cell.split(';').map(|part| match part.strip_prefix('\'') {
        Some(formula) if formula.trim_start().starts_with(FORMULA_STARTS) => formula,
        _ => part,
    });
    parts.collect::<Vec<_>>().join(";")
}

/// Markdown that renders as the text itself, also inside a table.
pub fn markdown(text: &str) -> String {
    let characters: Vec<char> = line(text).chars().collect();
    let is_word =
        |index: Option<usize>| index.and_then(|i| characters.get(i)).is_some_and(|c| c.is_alphanumeric());
    let mut escaped = String::new();
    for (index, &c) in characters.iter().enumerate() {
        match c {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            '_' if is_word(index.checked_sub(1)) && is_word(Some(index + 1)) => escaped.push(c),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '#' | '~' | '$' => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}

/// [`markdown`] for a pull request, where it must also mention no one, link to nothing and draw no emoji.
pub fn comment(text: &str) -> String {
    const INVISIBLE_SPACE: &str = "&#8203;";
    let characters: Vec<char> = markdown(text).chars().collect();
    let mut escaped = String::new();
    for (index, &c) in characters.iter().enumerate() {
        escaped.push(c);
        let is_before_a_word = characters.get(index + 1).is_some_and(|next| !next.is_whitespace());
        let is_a_link = c == '.' && escaped.to_lowercase().ends_with("www.");
        if is_before_a_word && (matches!(c, '@' | '#' | ':') || is_a_link) {
            escaped.push_str(INVISIBLE_SPACE);
        }
    }
    escaped
}

/// Text or an attribute's value in HTML, SVG or XML.
pub fn markup(text: &str) -> String {
    let escapes = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&#39;")];
    escapes.iter().fold(line(text), |text, (mark, escape)| text.replace(*mark, escape))
}

/// LaTeX that prints as the text itself, with no package.
pub fn latex(text: &str) -> String {
    let mut escaped = String::new();
    for c in line(text).chars() {
        match c {
            '\\' => escaped.push_str(r"\textbackslash{}"),
            '~' => escaped.push_str(r"\textasciitilde{}"),
            '^' => escaped.push_str(r"\textasciicircum{}"),
            '<' => escaped.push_str(r"\textless{}"),
            '>' => escaped.push_str(r"\textgreater{}"),
            '|' => escaped.push_str(r"\textbar{}"),
            '`' => escaped.push_str(r"\textasciigrave{}"),
            '"' => escaped.push_str(r#"\texttt{"}"#),
            '#' | '$' | '%' | '&' | '_' | '{' | '}' => escaped.extend(['\\', c]),
            // At the start of a row, these would belong to the line break before it.
            '[' | '*' if escaped.trim().is_empty() => escaped.extend(['{', c, '}']),
            // Two would make a dash, or a quotation mark.
            '-' | '\'' if escaped.ends_with(c) => escaped.extend(['{', '}', c]),
            ' '..='~' => escaped.push(c),
            'À'..='ÿ' if !"ÐÞðþ".contains(c) => escaped.push(c),
            // pdfLaTeX stops at a character that it lacks. XeTeX and LuaTeX, which have \Uchar, do not.
            _ => escaped += &format!(r"{{\ifdefined\Uchar {c}\else(U+{:04X})\fi}}", u32::from(c)),
        }
    }
    escaped
}

/// One word of a command that a user may paste into a shell.
pub fn shell(word: impl AsRef<std::ffi::OsStr>) -> String {
    let word = word.as_ref().to_string_lossy();
    let is_plain = word.chars().all(|letter| letter.is_ascii_alphanumeric() || ":/._-=,%".contains(letter));
    if is_plain { word.into() } else { shlex::try_quote(&word).unwrap_or_default().into_owned() }
}

/// One part of a path, which cannot lead out of its folder or hide there.
pub fn file_name(text: &str) -> String {
    let safe: String = text
        .chars()
        .take(60)
        .map(|c| if c.is_alphanumeric() || "-_.".contains(c) { c } else { '_' })
        .collect();
    let visible = safe.trim_matches('.');
    if visible.is_empty() { "_".into() } else { visible.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text() {
        assert_eq!(line("a\u{1b}[2J\nb"), "a [2J b");
        assert_eq!(["=SUM(A1)", "a;@b", "-3"].map(spreadsheet), ["'=SUM(A1)", "a;'@b", "-3"]);
        assert_eq!(markdown("<b>|[x](y) e2e_ms _a_"), "&lt;b&gt;\\|\\[x\\](y) e2e_ms \\_a\\_");
        assert_eq!(markup("<a b='\"&'>"), "&lt;a b=&#39;&quot;&amp;&#39;&gt;");
        assert_eq!(["../../x", "..", "/etc"].map(file_name), ["_.._x", "_", "_etc"]);
        assert_eq!(excerpt("héllo", 2), "hé…");
    }
}
