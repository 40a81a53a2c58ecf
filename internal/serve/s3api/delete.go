package s3api

import (
	"crypto/md5"
	"encoding/base64"
	"encoding/xml"
	"fmt"
	"maps"
	"net/http"
	"strings"

	"github.com/lakecache/lakecache/internal/auth"
	"github.com/lakecache/lakecache/lake"
)

type deleteDocument struct {
	XMLName xml.Name `xml:"Delete"`
	Quiet   bool
	Object  []doomedObject
}

type doomedObject struct {
	Key       string
	VersionID string `xml:"VersionId,omitempty"`

	// Conditions, which the origin judges.
	ETag             string `xml:",omitempty"`
	LastModifiedTime string `xml:",omitempty"`
	Size             string `xml:",omitempty"`
}

// deleteObjects authorises each key by itself, as S3 does. The origin gets a new document of the
// keys that passed, and the others are added to its answer as errors.
func (s *Server) deleteObjects(r *request) error {
	w, err := s.newRelay(r)
	if err != nil {
		return err
	}
	asked, err := r.readDeletions()
	if err != nil {
		return err
	}

	allowed := deleteDocument{Quiet: asked.Quiet}
	var changes []lake.Path
	var refused []element
	for _, object := range asked.Object {
		path, err := r.mayDelete(object)
		s.audit(r, path, err)
		if err != nil {
			f := classify(err)
			refused = append(refused, element{XMLName: xmlName("Error"), Children: []element{
				textElement("Key", object.Key), textElement("Code", f.code), textElement("Message", f.message),
			}})
			continue
		}
		object.Key = keyPrefix(w.mount) + object.Key
		allowed.Object, changes = append(allowed.Object, object), append(changes, path)
	}

	result := &reply{status: http.StatusOK}
	if len(changes) > 0 {
		document := marshal(allowed)
		// The client's checksums were of its own document.
		maps.DeleteFunc(w.out.Header, func(name string, _ []string) bool { return strings.Contains(name, "Checksum") })
		w.out.Header.Set("Content-Md5", contentMD5(document))
		w.out.Header.Set("Content-Type", "application/xml")
		w.setBody(document)
		if result, err = w.run(changes); err != nil {
			return err
		}
	}
	if result.document == nil {
		result.document = &element{XMLName: xmlName("DeleteResult"), Namespace: namespace}
	}
	result.document.Children = append(result.document.Children, refused...)
	return result.answer(r.x)
}

func (r *request) readDeletions() (asked deleteDocument, err error) {
	document, err := r.readDocument()
	if err != nil {
		return asked, err
	}
	if claimed := r.header("Content-Md5"); len(claimed) > 0 && string(claimed) != contentMD5(document) {
		return asked, failf(http.StatusBadRequest, "BadDigest", "the body does not match Content-MD5")
	}
	if err := xml.Unmarshal(document, &asked); err != nil || len(asked.Object) == 0 || len(asked.Object) > maxKeys {
		return asked, errBadDeletions()
	}
	return asked, nil
}

func errBadDeletions() error {
	return failf(http.StatusBadRequest, "MalformedXML", "the body must be a Delete document of 1 to %d objects", maxKeys)
}

func (r *request) mayDelete(object doomedObject) (lake.Path, error) {
	path, err := lake.ParsePath(r.path.Mount() + "/" + object.Key)
	switch {
	case err != nil:
		return r.path, err
	case path.Key() == "":
		return path, fmt.Errorf("%w: the key is empty", lake.ErrInvalid)
	default:
		return path, r.signed.Caller.Check(auth.Write, path)
	}
}

func contentMD5(body []byte) string {
	sum := md5.Sum(body)
	return base64.StdEncoding.EncodeToString(sum[:])
}
