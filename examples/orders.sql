CREATE TABLE orders (
  order_id   uuid PRIMARY KEY,
  customer   text NOT NULL,
  status     text NOT NULL DEFAULT 'placed',
  total      numeric(12, 2),
  items      jsonb,
  updated_at timestamptz NOT NULL,
  deleted    boolean NOT NULL DEFAULT false
);
