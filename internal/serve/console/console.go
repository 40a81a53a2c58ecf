// Package console is the router's web page, and the history of traffic that it draws.
//
// The page is plain files with no build step. They hold no data, so anyone may fetch them: the
// browser gets the figures from the JSON routes, with the user's token.
package console

import (
	"embed"
	"net/http"

	"github.com/lakecache/lakecache/internal/serve/rpc"
)

//go:embed index.html static
var files embed.FS

// contentPolicy lets the page reach only its router, and makes the browser refuse to turn a string
// into markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Register adds the page to a server.
func Register(s *rpc.Server) {
	s.Handle("GET /{$}", rpc.Anyone, http.HandlerFunc(serveFile))
	s.Handle("GET /console/{file}", rpc.Anyone, http.HandlerFunc(serveFile))
}

func serveFile(w http.ResponseWriter, r *http.Request) {
	name := "index.html"
	if file := r.PathValue("file"); file != "" {
		name = "static/" + file
	}
	w.Header().Set("Content-Security-Policy", contentPolicy)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-cache")
	http.ServeFileFS(w, r, files, name)
}
