//! The choices about a chart that an experiment can make.

use crate::words;

words! {
    /// How an axis spaces its values.
    Scale "scale" {
        /// Evenly.
        Linear = "linear",
        /// By ratio.
        Log = "log",
        /// One step for each value, drawn as bars.
        Category = "category",
    }
}

words! {
    /// Where a figure's legend stands.
    LegendPlace "place for the legend" {
        /// Above the panels.
        Top = "top",
        /// Below the panels.
        Bottom = "bottom",
        /// Beside the panels.
        Right = "right",
        /// In a corner of the first panel.
        TopLeft = "top-left",
        /// In a corner of the first panel.
        TopRight = "top-right",
        /// In a corner of the first panel.
        BottomLeft = "bottom-left",
        /// In a corner of the first panel.
        BottomRight = "bottom-right",
        /// Nowhere.
        Nowhere = "none",
    }
}

/// The size of the axes' titles in points, unless a figure sets it.
pub const DEFAULT_FONT_PT: f64 = 8.0;

/// The low and the high end of an axis. An end that is not set follows the values.
pub type Limits = [Option<f64>; 2];
