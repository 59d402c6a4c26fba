services:
  - scheme: sessiondb
    type: session
    class: sessiondb.adk.SessionService
