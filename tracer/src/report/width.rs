//! Text measured in a terminal's columns, of which a Chinese character takes two.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

pub fn width_of(text: &str) -> usize {
    text.width()
}

/// `text` in at most `columns`, ending in `ellipsis` if it had to be cut.
pub fn cut(text: String, columns: usize, ellipsis: &str) -> String {
    // Combining marks take no column, so they alone could make a text of any length fit.
    let cost = |character: char| character.width().unwrap_or(1).max(1);
    if text.chars().map(cost).sum::<usize>() <= columns {
        return text;
    }
    let room = columns.saturating_sub(ellipsis.width());
    let mut used = 0;
    let kept = text.chars().take_while(|&character| {
        used += cost(character);
        used <= room
    });
    kept.chain(ellipsis.chars()).collect()
}

#[test]
fn a_wide_character_is_kept_whole_or_left_out() {
    let cuts = [8, 7, 6, 2].map(|columns| cut("矩阵乘法".to_owned(), columns, "…"));
    assert_eq!(cuts, ["矩阵乘法", "矩阵乘…", "矩阵…", "…"]);
    assert_eq!(cut("matrix_product".to_owned(), 9, "..."), "matrix...");
}
