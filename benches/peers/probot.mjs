// A Probot app that hears `issues.labeled`. With DATABASE set, it syncs each delivery to disk before it is answered.

import Database from "better-sqlite3";

/** @param {import("probot").Probot} app */
export default function listen(app) {
  if (!process.env.DATABASE) {
    app.on("issues.labeled", () => {});
    return;
  }
  const database = new Database(process.env.DATABASE);
  database.exec(`PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
    CREATE TABLE deliveries (id TEXT PRIMARY KEY, payload TEXT NOT NULL)`);
  const keep = database.prepare("INSERT INTO deliveries VALUES (?, ?) ON CONFLICT DO NOTHING");
  app.on("issues.labeled", ({ id, payload }) => void keep.run(id, JSON.stringify(payload)));
}
