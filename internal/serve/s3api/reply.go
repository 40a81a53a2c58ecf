package s3api

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/lakecache/lakecache/internal/serve/http1"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin/s3"
)

// A reply is the origin's answer to a call that worked, in the mount's terms.
type reply struct {
	status   int
	fields   http1.Fields
	document *element       // nil if the body is none, or is an object
	object   *http.Response // whose body has yet to be read
}

// keptDetails are the parts of an origin's error that clients act on. Others can quote the node's own
// signed request, session token and all.
var keptDetails = []string{
	"AccessTier", "ActualObjectSize", "ActualPartCount", "Condition", "MaxSizeAllowed", "MinSizeAllowed",
	"PartNumber", "PartNumberRequested", "ProposedSize", "RangeRequested", "StorageClass", "UploadId", "VersionId",
}

// run makes a call that may change those paths. A reply that holds an object must be closed.
func (w *relay) run(changes []lake.Path) (*reply, error) {
	resp, err := w.exchange(changes)
	if err != nil {
		return nil, err
	}
	r := &reply{status: resp.StatusCode}
	if w.isObject(resp) {
		r.fields, r.object = fieldsOf(resp.Header, fromOrigin, describeObject), resp
		return r, nil
	}
	defer resp.Body.Close()
	r.fields = fieldsOf(resp.Header, fromOrigin)
	if r.document, err = w.readDocumentOf(resp); err != nil {
		return nil, err
	}
	if r.document != nil && w.op.effect != reads {
		w.rename(r.document)
	}
	return r, nil
}

// readDocumentOf returns the document in an answer, if any, or the error that the answer is.
func (w *relay) readDocumentOf(resp *http.Response) (*element, error) {
	body, _ := io.ReadAll(resp.Body) // it is in memory
	document := new(element)
	isXML := xml.Unmarshal(body, document) == nil
	document.edit(func(e *element) { e.XMLName.Space = "" }) // or encoding/xml would repeat it on every element
	switch {
	// A long call sends 200 early, and an error in the body if it then fails.
	case resp.StatusCode/100 != 2 || document.XMLName.Local == "Error":
		resp.Body = io.NopCloser(bytes.NewReader(body))
		refusal := s3.ReadError(resp)
		if slices.Contains([]string{internalError, "ServiceUnavailable", "SlowDown"}, refusal.Code) { // as under a 200
			w.countFailure(lake.ErrOrigin, refusal.Code)
		}
		f := originFailure(refusal, refusal.Message)
		f.fields = fieldsOf(resp.Header, []string{"retry-after", "x-amz-delete-marker", "x-amz-id-2", "x-amz-version-id"})
		f.details = slices.DeleteFunc(document.Children, func(e element) bool { return !slices.Contains(keptDetails, e.XMLName.Local) })
		return nil, f
	case len(body) == 0:
		return nil, nil
	case isXML:
		return document, nil
	}
	const cause = "its answer is not whole XML"
	if w.countFailure(lake.ErrOrigin, cause); w.op.effect == reads {
		return nil, fmt.Errorf("%w: %s", lake.ErrOrigin, cause)
	}
	return nil, fmt.Errorf("%w: %s", errAnswerLost, cause)
}

// rename puts the names in the answer to a write in the mount's terms.
func (w *relay) rename(document *element) {
	document.edit(func(e *element) {
		switch e.XMLName.Local {
		case "Bucket":
			e.Text = w.mount.Name
		case "Key":
			e.Text = strings.TrimPrefix(e.Text, keyPrefix(w.mount))
		case "Location":
			e.Text = escapeKey("/" + w.mount.Name + "/" + w.key())
		}
	})
}

func (r *reply) answer(x *http1.Exchange) error {
	switch {
	case r.object != nil:
		return copyAnswer(x, r.fields, r.object)
	case r.document != nil:
		answerXML(x, r.status, r.fields, r.document)
	default:
		x.Answer(r.status, r.fields, nil)
	}
	return nil
}

func (r *reply) close() {
	if r.object != nil {
		r.object.Body.Close()
	}
}

// copyAnswer answers with the origin's status and body.
func copyAnswer(x *http1.Exchange, fields http1.Fields, resp *http.Response) error {
	if resp.ContentLength < 0 {
		if err := holdReply(resp); err != nil {
			return err
		}
	}
	x.Start(resp.StatusCode, fields, resp.ContentLength)
	// The wrapper hides x's ReadFrom, which is for connections.
	_, err := io.CopyBuffer(struct{ io.Writer }{x}, resp.Body, make([]byte, cmp.Or(min(resp.ContentLength, chunkBytes), 1)))
	if err != nil && !x.Committed() {
		return fmt.Errorf("%w: its answer broke off: %s", lake.ErrOrigin, err.Error())
	}
	return err
}
