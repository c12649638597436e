package httpd

import (
	_ "embed" // for openapi.json
	"fmt"
	"io/fs"
	"mime"
	"path"

	"github.com/cespare/xxhash/v2"

	"github.com/rankd/rankd/httpd/internal/ui"
)

//go:embed openapi.json
var openAPIDocument []byte

// contentPolicy lets the dashboard load only its own files and call only its own server, and forbids framing it.
const contentPolicy = "default-src 'self'; object-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

func (c *call) getOpenAPI() error {
	c.sendFile(openAPIDocument)
	return nil
}

func (c *call) getDashboard() error { return c.sendDashboardFile("index.html") }

func (c *call) getAsset() error { return c.sendDashboardFile("assets/" + c.name) }

func (c *call) sendDashboardFile(name string) error {
	content, err := fs.ReadFile(ui.FS, name)
	if err != nil {
		return newNoRouteError("/" + name)
	}
	c.res.ContentType = mime.TypeByExtension(path.Ext(name))
	c.res.addHeader("Content-Security-Policy", contentPolicy)
	c.res.addHeader("Referrer-Policy", "no-referrer")
	c.sendFile(content)
	return nil
}

// sendFile makes browsers revalidate, so that an upgrade shows at once.
func (c *call) sendFile(content []byte) {
	c.res.addHeader("Cache-Control", "no-cache")
	c.sendWithETag(content, fmt.Sprintf(`"%016x"`, xxhash.Sum64(content)))
}
