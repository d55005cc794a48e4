package main

import (
	"net/http"
	"sync"

	"github.com/gorilla/websocket"
)

var upgrader = websocket.Upgrader{CheckOrigin: func(*http.Request) bool { return true }}

// The lock also keeps two goroutines from writing to one connection.
var (
	lock  sync.Mutex
	peers = map[*websocket.Conn]struct{}{}
)

func init() {
	handlers["echo"] = func(int) http.HandlerFunc { return converse(echo) }
	handlers["broadcast"] = func(int) http.HandlerFunc { return converse(broadcast) }
}

// A write that fails is ignored, because that connection's next read fails too.
func echo(sender *websocket.Conn, kind int, message []byte) {
	_ = sender.WriteMessage(kind, message)
}

func broadcast(_ *websocket.Conn, kind int, message []byte) {
	lock.Lock()
	defer lock.Unlock()
	for peer := range peers {
		_ = peer.WriteMessage(kind, message)
	}
}

func converse(deliver func(*websocket.Conn, int, []byte)) http.HandlerFunc {
	return func(response http.ResponseWriter, request *http.Request) {
		peer, err := upgrader.Upgrade(response, request, nil)
		if err != nil {
			return
		}
		defer peer.Close()
		lock.Lock()
		peers[peer] = struct{}{}
		lock.Unlock()
		for {
			kind, message, err := peer.ReadMessage()
			if err != nil {
				break
			}
			deliver(peer, kind, message)
		}
		lock.Lock()
		delete(peers, peer)
		lock.Unlock()
	}
}
