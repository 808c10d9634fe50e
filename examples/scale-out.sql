-- With no key, so that a duplicate would show.
CREATE TABLE order_events (
  event_id text NOT NULL,
  status   text
);
