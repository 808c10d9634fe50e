CREATE TABLE accounts (
  account text PRIMARY KEY,
  -- Postgres takes "NaN" and "Infinity" for numbers, and sorts both above zero.
  balance numeric NOT NULL DEFAULT 0 CHECK (balance >= 0 AND balance::text NOT IN ('NaN', 'Infinity'))
);
CREATE TABLE entries (
  entry      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  payment_id text NOT NULL,
  account    text NOT NULL REFERENCES accounts,
  amount     numeric NOT NULL,
  balance    numeric NOT NULL
);
