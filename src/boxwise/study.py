from boxwise.asktell import AskTell as Study
