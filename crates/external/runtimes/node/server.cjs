// hotcold's `node` backend: server.cjs HOST PORT BYTES MODE THREADS [CERTIFICATE KEY].
"use strict";

const fs = require("node:fs");
const http = require("node:http");
const https = require("node:https");

const [host, port, size, mode, , certificate, key] = process.argv.slice(2);
const body = Buffer.alloc(Number(size), "x");

/** @type {http.RequestListener} */
function answer(_request, response) {
  response.writeHead(200, { "Content-Length": body.length }).end(body);
}

/** @param {http.Server} server */
function serveWebSocket(server) {
  // Loaded here, so that HTTP works without the library.
  const { WebSocketServer } = require("ws");
  const sockets = new WebSocketServer({ server });
  sockets.on("connection", (socket) => {
    socket.on("error", () => socket.terminate());
    socket.on("message", (message, binary) => {
      for (const peer of mode === "broadcast" ? sockets.clients : [socket]) {
        peer.send(message, { binary });
      }
    });
  });
}

const server = certificate
  ? https.createServer({ cert: fs.readFileSync(certificate), key: fs.readFileSync(key) }, answer)
  : http.createServer(answer);
// By default, Node closes a connection that has been idle for five seconds.
server.keepAliveTimeout = 0;
if (mode !== "http") {
  serveWebSocket(server);
}
server.listen({ host, port: Number(port), backlog: 65535 });
