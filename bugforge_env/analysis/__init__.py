"""Program analysis that runs no code: diffs, function spans, test parsing, fault localization and input mutation."""
