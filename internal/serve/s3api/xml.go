package s3api

import (
	"encoding/xml"
	"time"

	"github.com/lakecache/lakecache/internal/serve/http1"
)

// A timestamp is a time as S3's documents write it.
type timestamp time.Time

func (t timestamp) MarshalText() ([]byte, error) {
	return time.Time(t).UTC().AppendFormat(nil, "2006-01-02T15:04:05.000Z"), nil
}

const namespace = "http://s3.amazonaws.com/doc/2006-03-01/"

type owner struct {
	ID          string
	DisplayName string `xml:",omitempty"`
}

func marshal(document any) []byte {
	body, err := xml.Marshal(document)
	if err != nil {
		panic(err) // only a type can be unfit for XML, never a value
	}
	return append([]byte(xml.Header), body...)
}

func answerXML(x *http1.Exchange, status int, fields http1.Fields, document any) {
	x.Answer(status, fields.Add("Content-Type", "application/xml"), marshal(document))
}

// An element is any of S3's documents, so that an origin's answer can be edited without losing
// what this package doesn't know about.
type element struct {
	XMLName   xml.Name
	Namespace string      `xml:"xmlns,attr,omitempty"`
	Attrs     []attribute `xml:",any,attr"`
	Text      string      `xml:",chardata"`
	Children  []element   `xml:",any"`
}

// An attribute keeps the prefix xsi, by which clients find the type of an ACL's grantee.
type attribute struct{ xml.Attr }

func (a *attribute) UnmarshalXMLAttr(attr xml.Attr) error {
	switch a.Attr = attr; attr.Name.Space {
	case "xmlns":
		a.Name = xmlName("xmlns:" + attr.Name.Local)
	case "http://www.w3.org/2001/XMLSchema-instance":
		a.Name = xmlName("xsi:" + attr.Name.Local)
	}
	return nil
}

func (a attribute) MarshalXMLAttr(xml.Name) (xml.Attr, error) { return a.Attr, nil }

func xmlName(local string) xml.Name { return xml.Name{Local: local} }

func textElement(name, text string) element { return element{XMLName: xmlName(name), Text: text} }

// child returns the text of the first child of that name.
func (e *element) child(name string) string {
	for _, c := range e.Children {
		if c.XMLName.Local == name {
			return c.Text
		}
	}
	return ""
}

// edit calls f on e and every element beneath it.
func (e *element) edit(f func(*element)) {
	f(e)
	for i := range e.Children {
		e.Children[i].edit(f)
	}
}
