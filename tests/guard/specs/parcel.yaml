properties: {id: {type: string}}
