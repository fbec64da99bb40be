-- The derived summary as labelled sections. `summary` stays beside it as their Markdown, which older servers use.
ALTER TABLE session_texts ADD COLUMN summary_sections jsonb NOT NULL DEFAULT '[]';
