{{with .Hadoop -}}
<configuration>
{{- range $name, $value := .}}
  <property>
    <name>{{html $name}}</name>
    <value>{{html $value}}</value>
  </property>
{{- end}}
</configuration>
{{end -}}
