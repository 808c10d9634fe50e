<!-- By default the server sends reports of its faults to its makers. -->
<clickhouse>
  <send_crash_reports>
    <enabled>false</enabled>
    <send_logical_errors>false</send_logical_errors>
  </send_crash_reports>
</clickhouse>
