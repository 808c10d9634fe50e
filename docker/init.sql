-- It has no key, so that any duplicate would show.
CREATE TABLE orders (
  event_id text NOT NULL,
  customer text NOT NULL,
  cents integer NOT NULL,
  stored_at timestamptz NOT NULL DEFAULT now()
);
